import { stringify } from "yaml";
import { ALERTS, type Alert, isFiring, RESOLUTIONS } from "../../lib/alerts/alert.ts";
import { expandVariables, tuningOf } from "../../lib/alerts/settings.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { managedSourcesOf } from "../../lib/features/managed-sources.ts";
import type { Project } from "../../lib/project/project.ts";
import { defineRecords, type Records } from "../../lib/store/records.ts";
import { DAY } from "../../lib/time/duration.ts";
import { formatDay, formatTime } from "../../lib/time/instant.ts";
import type { AlertView, ListedAlert, SilenceView } from "../../schemas/types/api.ts";
import { affects, exclusionFor, firstDoubtfulTime, warningFor } from "./impact.ts";
import { listSilences, silences } from "./silence.ts";

/** What one receiver has been told of one alert, and how sending it is going. */
export interface Notification {
  id: string;
  alert: string;
  receiver: string;
  sent: AlertView["status"] | null;
  /** When it was last tried. */
  at: number;
  failures: number;
  retry_at: number;
  error: string | null;
}

/** For how long a resolved alert is listed, and delivery to its receivers is retried. */
export const RESOLVED_ALERT_LIFETIME = 30 * DAY;

export const NOTIFICATIONS: Records<Notification> = defineRecords("delivery", ({ sent, at }) =>
  sent === "resolved" ? at : null,
);

/** `site` is the server's own address, which the setting `console_url` overrides. */
export function consoleUrl({ config, env }: Project, site: string): string {
  return `${expandVariables(config.alerts.console_url ?? site, env).replace(/\/(console\/?)?$/, "")}/console/`;
}

function ownersOf(alert: Alert, { config }: Project): string[] {
  const { type, field, kind } = alert.slice;
  const isAboutFields = field !== undefined || alert.rule === "rejections_rose";
  const schemas = config.teamSchemas.filter(
    (schema) =>
      isAboutFields &&
      schema.type === (type ?? schema.type) &&
      (!kind || schema.covers({ type, action: kind, entity: kind } as never)),
  );
  const subject =
    config.features.find(({ name }) => name === alert.slice.feature)?.entry ??
    managedSourcesOf(config).find(({ name }) => name === alert.slice.source);
  const owned = subject ? [subject] : [...config.datasets.filter((dataset) => affects(alert, dataset)), ...schemas];
  const owners = owned.map(({ owner }) => owner);
  return [...new Set([tuningOf(config.alerts, alert.rule).owner ?? [], owners].flat())];
}

function describeAlert(alert: Alert, silencedBy: SilenceView[], project: Project, site: string): AlertView {
  const { id, rule, slice, summary, resolved_at, resolution } = alert;
  const { title, severity } = tuningOf(project.config.alerts, rule);
  const datasets = project.config.datasets.filter((dataset) => affects(alert, dataset));
  const ends = silencedBy.map(({ until }) => until).sort();
  const exclusion = exclusionFor(alert, datasets);
  const oneLine = {
    collectionStyle: "flow",
    lineWidth: 0,
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
  } as const;
  return {
    id,
    rule,
    title,
    status: isFiring(alert) ? "firing" : "resolved",
    severity,
    summary,
    slice,
    from: formatTime(alert.from),
    fired_at: formatTime(alert.fired_at),
    resolved_at: resolved_at === null ? null : formatTime(resolved_at),
    resolution: resolution && RESOLUTIONS[alert.mended ? "replayed" : resolution],
    silenced_until: ends.at(-1) ?? null,
    owners: ownersOf(alert, project),
    datasets: datasets.map(datasetKey),
    days: { from: formatDay(firstDoubtfulTime(alert, datasets)), to: formatDay(resolved_at ?? project.clock()) },
    exclude: exclusion && `- ${stringify(exclusion, oneLine).trim()}`,
    exclude_warning: exclusion && warningFor(exclusion),
    console_url: `${consoleUrl(project, site)}#/alerts/${id}`,
    runbook_url: `${consoleUrl(project, site)}runbook#${rule}`,
  };
}

/** Firing alerts that page, then firing warnings, then recently resolved alerts. Each group has its newest first. */
export async function listAlerts(project: Project, db: Db, site: string): Promise<ListedAlert[]> {
  const now = project.clock();
  const [alerts, standing, deliveries] = [
    await ALERTS.read(db, now - RESOLVED_ALERT_LIFETIME),
    await listSilences(project, db),
    await NOTIFICATIONS.read(db, now),
  ];
  const urgency = (alert: Alert): number =>
    isFiring(alert) ? (tuningOf(project.config.alerts, alert.rule).severity === "page" ? 2 : 1) : 0;
  return alerts
    .sort((a, b) => urgency(b) - urgency(a) || b.fired_at - a.fired_at)
    .map((alert) => {
      const silenced_by = standing.filter((silence) => isFiring(alert) && silences(silence, alert));
      return {
        ...describeAlert(alert, silenced_by, project, site),
        silenced_by,
        undelivered: deliveries.flatMap(({ alert: id, receiver, error }) =>
          id === alert.id && error ? { receiver, error } : [],
        ),
      };
    });
}
