import { sliceName } from "../../lib/alerts/slice.ts";
import type { SilenceResult, SilenceView } from "../../schemas/types/api.ts";

// The sentences that both the command line and the console show.

export const silenceMessage = (
  { rule, slice, until, reason }: SilenceView,
  timeText: (iso: string) => string = String,
): string => `${rule} in ${sliceName(slice)} is silenced until ${timeText(until)}. ${reason}`.trim();

export function liftMessage({ rule, slice, state, wider }: SilenceResult): string {
  const subject = `${rule} in ${sliceName(slice)}`;
  const done = state === "lifted" ? `Lifted the silence of ${subject}.` : `${subject} had no silence of its own.`;
  const names = wider.map((silence) => `${silence.rule} in ${sliceName(silence.slice)}`);
  return wider.length ? `${done} It is still silenced, by the wider silence of ${names.join(" and of ")}.` : done;
}
