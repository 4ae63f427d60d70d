import { playBack } from "../../services/collector/playback.ts";
import { click, impression, MINUTE, on, prediction } from "./events.ts";

export const START = on("08:00");

/** Plays `uploads` as time passes. `until` moves the clock, runs the health job and gives the alerts. */
export function player(joinery, uploads) {
  let next = 0;
  return {
    async until(moment) {
      const first = next;
      while (uploads[next]?.arrivesAt <= moment) next++;
      await playBack(joinery.project, uploads.slice(first, next));
      return joinery.at(moment).alerts();
    },
    /** Checks at each `step` after `from`, until some alert meets `wanted`. */
    async watch(from, to, wanted, step = MINUTE) {
      for (let moment = from + step; moment <= to; moment += step) {
        const alerts = await this.until(moment);
        if (alerts.some(wanted)) return { alerts, minutes: (moment - from) / MINUTE };
      }
      throw new Error("No such alert came");
    },
  };
}

/**
 * Each minute, four visits of a prediction, ten impressions and three clicks, one of them on version 2.
 * `alter` gets each event and its minute, and gives what is sent in its place.
 */
export function steadyTraffic(minutes, alter = (event) => event) {
  return Array.from({ length: minutes }, (_, minute) =>
    ["1", "1", "1", "2"].map((app_version, visit) => {
      const [at, name] = [START + minute * MINUTE + visit, `${minute}-${visit}`];
      const shared = { consent: true, context: { app_version, platform: "ios" } };
      const ids = Array.from({ length: 10 }, (_, position) => `${name}-${position}`);
      const events = [
        prediction(name, at, [{ item_id: "book" }], { request_id: name }),
        ...ids.map((id) => impression(id, at, { ...shared, request_id: name, properties: { slot: 7 } })),
        ...ids.slice(0, 3).map((id) => click(id, at, shared)),
      ];
      return { arrivesAt: at, skew: 0, sender: "server", events: events.flatMap((event) => alter(event, minute)) };
    }),
  ).flat();
}
