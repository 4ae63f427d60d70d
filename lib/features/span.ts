import { parseDuration } from "../time/duration.ts";
import { FAR_FUTURE } from "../time/instant.ts";
import { isAttribute, type Source } from "./definition.ts";

/** For how long an event counts. Every kind of window comes down to this, offline and online. */
export interface Span {
  /** An event counts until `length` after the end of the step that it falls in. A fixed window has a length of 0. */
  step?: number;
  length: number;
  halfLife?: number;
  /**
   * With decay, time is cut into epochs of this length. An event counts in its own epoch and the next, after which it
   * would weigh less than 2^-48.
   */
  decayEpoch?: number;
}

export const HALF_LIVES_PER_EPOCH = 48;

/** HyperLogLog's registers are 2 to this power, which gives a standard error of 2.3%. */
export const REGISTER_BITS = 11;

export function spanOf(source: Source): Span {
  if (isAttribute(source)) return { length: 0 };
  const { window, half_life } = source;
  const halfLife = half_life === null ? undefined : parseDuration(half_life);
  const decay = { halfLife, decayEpoch: halfLife && halfLife * HALF_LIVES_PER_EPOCH };
  if (window === "all") return { length: 0, ...decay };
  if ("fixed" in window) return { step: parseDuration(window.fixed), length: 0, ...decay };
  return { step: parseDuration(window.step), length: parseDuration(window.sliding), ...decay };
}

const floorTo = (time: number, unit: number): number => Math.floor(time / unit) * unit;

/** The first moment at which an event of this time no longer counts. */
export const expiryOf = ({ step, length, decayEpoch }: Span, time: number): number =>
  Math.min(
    step ? floorTo(time, step) + step + length : FAR_FUTURE,
    decayEpoch ? floorTo(time, decayEpoch) + 2 * decayEpoch : FAR_FUTURE,
  );

/** The earliest event time that counts at a moment. */
export const earliestAt = ({ step, length, decayEpoch }: Span, moment: number): number =>
  Math.max(0, step ? floorTo(moment - length, step) : 0, decayEpoch ? floorTo(moment, decayEpoch) - decayEpoch : 0);
