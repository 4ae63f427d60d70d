import type { Definition, Label } from "../../lib/config/dataset.ts";
import { HOUR, parseDuration } from "../../lib/time/duration.ts";

/** How long after an impression the label's window ends. */
export const windowLength = ({ window }: Label, { session }: Definition): number =>
  parseDuration(window === "session" && session ? session.max : window);

export const longestWindow = (definition: Definition): number =>
  Math.max(...Object.values(definition.labels).map((label) => windowLength(label, definition)));

/** Two events that are at most `length` apart are stored under hours that are at most this many apart. */
export const hoursSpanned = (length: number): number => Math.ceil(length / HOUR);
