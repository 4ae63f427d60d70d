import type { Periods } from "../../schemas/types/api.ts";
import type { ConfigFile } from "../../schemas/types/config.ts";
import type { Violation } from "../json/schema-errors.ts";
import { formatDuration, parseDuration } from "../time/duration.ts";
import { DEFAULT_SESSION_MAX } from "./dataset.ts";

export type { Periods };

export const DEFAULT_PERIODS: Periods = {
  events: "365d",
  quarantine: "14d",
  revisions: "7d",
  sample: "1825d",
  sample_share: 0,
};

export const retentionOf = ({ retention: { sample, ...periods } = {} }: ConfigFile): Periods => ({
  ...DEFAULT_PERIODS,
  ...periods,
  sample: sample?.keep ?? DEFAULT_PERIODS.sample,
  sample_share: sample?.share ?? 0,
});

export function checkRetention(config: ConfigFile): Violation[] {
  const { events } = retentionOf(config);
  const outlasts = (path: string[], what: string, durations: (string | undefined)[]): Violation[] => {
    const length = durations.reduce((sum, duration = "0s") => sum + parseDuration(duration), 0);
    const rule = `needs events for ${formatDuration(length)} (${what}), and retention.events keeps them for ${events}`;
    return length > parseDuration(events) ? [{ path, rule }] : [];
  };
  return [
    ...(config.datasets ?? []).flatMap(({ labels }, index) =>
      Object.entries(labels).flatMap(([name, { window, grace = "1d" }]) =>
        outlasts(["datasets", String(index), "labels", name], "its window and grace", [
          window === "session" ? (config.session_max ?? DEFAULT_SESSION_MAX) : window,
          grace,
        ]),
      ),
    ),
    ...(config.features ?? []).flatMap(({ window, delay }, index) =>
      outlasts(["features", String(index)], "its window and delay", [
        typeof window === "object" ? (window.sliding ?? window.fixed) : undefined,
        delay,
      ]),
    ),
  ];
}
