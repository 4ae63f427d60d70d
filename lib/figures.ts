export const count = (number: number): string => number.toLocaleString("en-US");
export const plural = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const TWO_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 2 });

/** Under 1% it has two significant digits, so that 0.0% means none. Above, it is rounded down, so that 100% means all. */
export function percent(rate: number | null): string {
  if (rate === null || !Number.isFinite(rate)) return "-";
  if (rate !== 0 && Math.abs(rate) < 0.01) return `${TWO_DIGITS.format(100 * rate)}%`;
  return `${(Math.floor(rate * 1000 + 1e-9) / 10).toFixed(1)}%`;
}

const LOAD_FIGURES = ["changed", "unchanged", "removed", "renewed", "failed", "waiting"] as const;

/** What a load did with its keys. */
export const loadFigures = (report: Partial<Record<(typeof LOAD_FIGURES)[number], number>>): string =>
  LOAD_FIGURES.flatMap((name, index) => (index < 3 || report[name] ? `${count(report[name] ?? 0)} ${name}` : [])).join(
    ", ",
  );

export function byteSize(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

type RecordKind = "events" | "quarantine" | "revisions" | "sample";
interface Periods {
  in_force: Record<RecordKind, string> & { sample_share: number };
  due: Record<RecordKind | "examples", number>;
  shorter: { periods: Periods["in_force"]; would_go: Periods["due"] } | null;
}

/**
 * Table rows for each kind of record: its period and how many are past it, and the same for a pending shorter period.
 */
export const retentionRows = ({ in_force, due, shorter }: Periods): string[][] =>
  (Object.keys(due) as (RecordKind | "examples")[]).map((name) => {
    const period = name === "examples" ? "events" : name;
    const describe = (periods: Periods["in_force"]): string =>
      name !== "sample"
        ? periods[period]
        : periods.sample_share
          ? `${100 * periods.sample_share}% for ${periods.sample}`
          : "none";
    return [
      name,
      describe(in_force),
      count(due[name]),
      ...(shorter ? [describe(shorter.periods), count(shorter.would_go[name])] : []),
    ];
  });
