import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

export const JOINERY = "bin/joinery.cjs";

const REPORT_MEMORY = `data:text/javascript,import { writeSync } from "node:fs";
  process.on("exit", () => writeSync(3, String(process.resourceUsage().maxRSS)));`;

export interface Finished {
  seconds: number;
  peakBytes: number;
  output: string;
}

/** Runs Node to its end, in a process of its own so that its memory can be measured. */
export async function measure(args: string[]): Promise<Finished> {
  const start = performance.now();
  const child = spawn(process.execPath, ["--import", REPORT_MEMORY, ...args], {
    stdio: ["ignore", "pipe", "inherit", "pipe"],
  });
  const [output = "", kibibytes] = await Promise.all(
    [1, 3].map((fd) => text(child.stdio[fd] as NodeJS.ReadableStream)),
  );
  if (child.exitCode === null && child.signalCode === null) await once(child, "exit");
  if (child.exitCode !== 0) throw new Error(`node ${args.join(" ")} failed`);
  return { seconds: (performance.now() - start) / 1000, peakBytes: Number(kibibytes) * 1024, output };
}

/** Runs `work` beside a server that prints its URL first. */
export async function withServer<Result>(
  args: string[],
  env: object,
  work: (url: string) => Promise<Result>,
): Promise<Result> {
  const child: ChildProcess = spawn(process.execPath, args, {
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exited = once(child, "exit");
  try {
    for await (const line of createInterface({ input: child.stdout as NodeJS.ReadableStream })) {
      return await work(line.slice(line.indexOf("http")));
    }
    throw new Error(`node ${args.join(" ")} did not start`);
  } finally {
    child.kill();
    await exited;
  }
}

export const median = (values: number[]): number =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;

export async function repeat<Result>(runs: number, work: (run: number) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (let run = 0; run < runs; run++) results.push(await work(run));
  return results;
}

/** Prints the median of some times, and gives it. */
export function showSeconds(name: string, seconds: number[], more = ""): number {
  const each = seconds.map((time) => time.toFixed(1)).join(", ");
  console.log(`  ${name.padEnd(32)} ${median(seconds).toFixed(1)} s (${each})${more && `, ${more}`}`);
  return median(seconds);
}

export function showRatio(name: string, ratio: number, aim: { least: number } | { most: number }): void {
  const [limit, isMet] =
    "least" in aim ? [`at least ${aim.least}`, ratio >= aim.least] : [`at most ${aim.most}`, ratio <= aim.most];
  console.log(`  ${name.padEnd(32)} ${ratio.toPrecision(3)}; the aim is ${limit}: ${isMet ? "met" : "missed"}`);
}

export const peakOf = (runs: Finished[]): string =>
  `at most ${(Math.max(...runs.map(({ peakBytes }) => peakBytes)) / 1e9).toFixed(2)} GB`;
