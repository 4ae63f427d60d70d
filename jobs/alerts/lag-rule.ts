import { isFiring } from "../../lib/alerts/alert.ts";
import type { KafkaLog, Lag } from "../../lib/event-log/kafka.ts";
import { plural } from "../../lib/figures.ts";
import { parseDuration, roughDuration } from "../../lib/time/duration.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

/**
 * While Kafka does not answer the lag is unknown, and this rule says nothing. The health job's failure alerts instead.
 */
export async function watchLag(kafka: KafkaLog | undefined, { rule, tuning, now, alerts }: Watch): Promise<Verdicts> {
  const firing = alerts.filter(isFiring);
  if (!kafka) return { found: [], ended: firing.map((alert) => [alert, "dropped"]) };
  const lag: Lag | undefined = await kafka.lag().catch(() => undefined);
  if (!lag) return { found: [], ended: [] };
  const { events, since: from = now } = lag;
  const limit = parseDuration(tuning.after);
  if (now - from <= limit / 2) return { found: [], ended: firing.map((alert) => [alert, "recovered"]) };
  const summary = `The sinks are ${roughDuration(now - from)} and ${plural(events, "event")} behind Kafka. Builds stop at that moment.`;
  const isNew = firing.length === 0 && now - from >= limit;
  return { found: isNew ? [{ rule, slice: { job: "sink" }, from, new_release: false, summary }] : [], ended: [] };
}
