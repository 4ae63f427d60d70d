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

/** A duration in its canonical spelling, so that `60m` and `1h` give the same definition. */
export const canonicalDuration = (duration: string): string => formatDuration(parseDuration(duration));

/** For people: the two largest units, such as `1h 5m`. */
export function roughDuration(ms: number): string {
  let left = Math.round(Math.abs(ms));
  const parts = Object.entries(UNITS).map(([name, size]) => {
    const count = Math.floor(left / size);
    left %= size;
    return count ? `${count}${name}` : "";
  });
  const first = parts.findIndex(Boolean);
  return first < 0
    ? "0s"
    : `${ms < 0 ? "-" : ""}${parts
        .slice(first, first + 2)
        .join(" ")
        .trim()}`;
}

export const durationOrDash = (ms: number | null = null): string => (ms === null ? "-" : roughDuration(ms));
