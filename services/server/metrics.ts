import { Gauge, type Registry } from "prom-client";
import { NOTIFICATIONS } from "../../jobs/alerts/describe.ts";
import { matchRates } from "../../jobs/health/report.ts";
import { behindBy } from "../../jobs/monitor/features.ts";
import { countUnsettled } from "../../jobs/settle/settle.ts";
import { ALERTS, isFiring } from "../../lib/alerts/alert.ts";
import { RULES, type RuleName, tuningOf } from "../../lib/alerts/settings.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Project } from "../../lib/project/project.ts";
import { HOUR, SECOND } from "../../lib/time/duration.ts";

type Series = [labels: Record<string, string>, value: number];

/** Gauges that are read from the store at each scrape. They have no series while it does not answer. */
export function measureStore(project: Project, registry: Registry): void {
  const { store, kafka, config, clock } = project;

  function measure(name: string, help: string, labelNames: string[], read: (db: Db) => Promise<Series[]>): void {
    const gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      async collect(): Promise<void> {
        const series = await store.use("metrics", read).catch(() => []);
        gauge.reset();
        gauge.remove({});
        for (const [labels, value] of series) gauge.set(labels, value);
      },
    });
  }

  if (kafka) {
    measure("joinery_kafka_lag_events", "Events in Kafka that no sink has stored.", [], async () => [
      [{}, (await kafka.lag()).events],
    ]);
    measure("joinery_kafka_lag_seconds", "The age of the oldest of those.", [], async () => [
      [{}, Math.max(0, clock() - ((await kafka.lag()).since ?? Infinity)) / SECOND],
    ]);
  }
  measure("joinery_feature_behind_seconds", "How far the online store is behind.", ["feature"], async () =>
    (await behindBy(project, config.features)).flatMap((ms, index): Series[] =>
      ms === null ? [] : [[{ feature: config.features[index]?.name ?? "" }, ms / SECOND]],
    ),
  );
  measure("joinery_online_bytes", "Memory that online features take in this process.", [], async () => [
    [{}, project.online.bytes()],
  ]);
  measure("joinery_unsettled_events", "Events that are in the store and not yet deduplicated.", [], async (db) => [
    [{}, await countUnsettled(db)],
  ]);
  measure("joinery_match_rate", "Among the events received in the last hour.", ["join"], async (db) => {
    const rates = await matchRates(db, { from: clock() - HOUR }, clock());
    return Object.entries({ outcome: rates.outcome_match_rate, prediction: rates.prediction_match_rate }).flatMap(
      ([join, rate]): Series[] => (rate === null ? [] : [[{ join }, rate]]),
    );
  });
  measure("joinery_alerts_firing", "Alerts that fire, silenced or not.", ["rule", "severity"], async (db) => {
    const firing = (await ALERTS.read(db, clock())).filter(isFiring);
    return (Object.keys(RULES) as RuleName[]).map((rule) => [
      { rule, severity: tuningOf(config.alerts, rule).severity },
      firing.filter((alert) => alert.rule === rule).length,
    ]);
  });
  measure("joinery_undelivered_alerts", "Alerts that a receiver has not taken.", ["receiver"], async (db) => {
    const failing = (await NOTIFICATIONS.read(db, clock())).filter(({ error, at }) => error && at > clock() - HOUR);
    return (config.alerts.receivers ?? []).map(({ name }) => [
      { receiver: name },
      failing.filter(({ receiver }) => receiver === name).length,
    ]);
  });
}
