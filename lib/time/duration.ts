export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Record<string, number> = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };

export const isDuration = (text: string): boolean => /^\d{1,9}(ms|s|m|h|d)$/.test(text);

export function parseDuration(text: string): number {
  const unit = UNITS[text.replace(/^\d+/, "")];
  if (!unit) throw new RangeError(`${text} is not a duration`);
  return Number.parseInt(text, 10) * unit;
}

/** In the largest unit that is exact, so that equal durations have one spelling. */
export function formatDuration(ms: number): string {
  if (ms === 0) return "0s";
  const [name, unit] = Object.entries(UNITS).find(([, size]) => ms % size === 0) ?? ["ms", 1];
  return `${ms / unit}${name}`;
}
