import { SingleBar } from "cli-progress";
import { type Logger, pino } from "pino";
import type { OnProgress } from "../lib/progress.ts";

const QUIET_MS = 1000;
const LOG_LINE_EVERY_MS = 5000;

/** Events can hold any text, and a terminal obeys control characters. */
const printable = (text: string): string =>
  text.replaceAll(/(?!\n)\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);

export const say = (text: string): void => void process.stdout.write(`${printable(text)}\n`);
export const warn = (text: string): void => void process.stderr.write(`${printable(text)}\n`);

export const createLog = (level: string): Logger =>
  pino({ level, base: null, timestamp: pino.stdTimeFunctions.isoTime }, process.stderr);

export function report<Result>(
  { json }: { json?: boolean },
  result: Result,
  describe: (result: Result) => string,
): void {
  say(
    json
      ? JSON.stringify(result, null, 2).replaceAll(/[\x7f-\x9f]/g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`)
      : describe(result),
  );
}

/** The first `textColumns` are aligned left and the others right. */
export function table(rows: string[][], textColumns = 1): string {
  const width = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const widths = (rows[0] ?? []).map((_, column) => width(column));
  const align = (cell: string, column: number): string =>
    cell[column < textColumns ? "padEnd" : "padStart"](widths[column] ?? 0);
  return rows.map((row) => row.map(align).join("  ").trimEnd()).join("\n");
}

/** Shows a bar on standard error once the work has taken a second, or a line now and then if that is not a terminal. */
export async function withProgress<Result>(work: (onProgress: OnProgress) => Promise<Result>): Promise<Result> {
  const bar = new SingleBar({
    format: "{step} {bar} {percentage}% {duration_formatted}",
    noTTYOutput: true,
    notTTYSchedule: LOG_LINE_EVERY_MS,
    clearOnComplete: true,
    linewrap: true,
  });
  let latest = { share: 0, step: "Working" };
  const timer = setTimeout(() => bar.start(1, latest.share, latest), QUIET_MS);
  try {
    return await work(({ step, done, total }) => {
      latest = { share: total ? done / total : 0, step: printable(step) };
      if (bar.isActive) bar.update(latest.share, latest);
    });
  } finally {
    clearTimeout(timer);
    bar.stop();
  }
}
