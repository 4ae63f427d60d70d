export const count = (number: number): string => number.toLocaleString("en-US");
export const plural = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Rounded down, so that 100% means all. */
export const percent = (rate: number | null): string =>
  rate === null ? "-" : `${(Math.floor(rate * 1000 + 1e-9) / 10).toFixed(1)}%`;

const LOAD_FIGURES = ["changed", "unchanged", "removed", "renewed", "failed", "waiting"] as const;

/** What a load did with its keys. */
export const loadFigures = (report: Partial<Record<(typeof LOAD_FIGURES)[number], number>>): string =>
  LOAD_FIGURES.flatMap((name, index) => (index < 3 || report[name] ? `${count(report[name] ?? 0)} ${name}` : [])).join(
    ", ",
  );
