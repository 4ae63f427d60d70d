import { createWriteStream } from "node:fs";
import { readdir, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, extname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { FeatureRead } from "../../schemas/types/read.ts";
import { createLogger, type Logger, type LoggerOptions } from "./core.ts";
import { encode } from "./events.ts";
import { uuid } from "./ids.ts";
import { fetchTransport, routeAt } from "./transport.ts";

export type { Attribute, Fields, Impression, JoineryEvent, Outcome, Prediction, Problem, Report } from "./core.ts";

export interface ClientOptions extends Partial<LoggerOptions> {
  /** JOINERY_URL by default. */
  url?: string;
  /** JOINERY_KEY by default. Logging needs the server key, and pulling the reader key. */
  key?: string;
}

/** docs/datasets.md has its other fields. */
export interface Manifest extends Record<string, unknown> {
  dataset: string;
  version: number;
  revision: number;
  as_of: string;
  rows: number;
  positives: Record<string, number>;
  checksum: string;
  alerts: { id: string; summary: string; excluded: boolean }[];
}

export interface PullOptions {
  version: number;
  /** The latest by default. */
  revision?: number;
  /** A .parquet, .csv or .ndjson file. It appears only when it is whole. */
  output: string;
  from?: string | Date;
  to?: string | Date;
}

export interface FeatureValue {
  value: unknown;
  age_ms: number | null;
  status: "fresh" | "missing" | "stale";
  fallback?: "keep" | "drop" | "constant" | "substitute" | "rule";
  variant?: string;
  substitute?: string;
  rule?: string;
}

export interface FeatureRows {
  /** In the order of the entities. */
  rows: Record<string, FeatureValue>[];
  rankings?: Record<string, (string | number)[]>;
}

export interface Client extends Omit<Logger, "sendNow" | "resume"> {
  /** It is not tried again, and rejects after a second by default: a ranker cannot wait. */
  readFeatures(read: FeatureRead, timeoutMs?: number): Promise<FeatureRows>;
  pull(dataset: string, options: PullOptions): Promise<{ rows: number; manifest: Manifest }>;
}

export class JoineryError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const ABANDONED_MS = 3_600_000;

/** A pull that was killed leaves its partial file, which may hold people who have since been erased. */
async function removeAbandoned(output: string): Promise<void> {
  for (const name of await readdir(dirname(output))) {
    if (name.replace(/\.[\da-f-]{36}\.partial$/, "") !== basename(output) || name === basename(output)) continue;
    const path = join(dirname(output), name);
    // Another pull may have finished it meanwhile.
    const changedAt = (await stat(path).catch(() => undefined))?.mtimeMs;
    if (changedAt && Date.now() - changedAt > ABANDONED_MS) await rm(path, { force: true });
  }
}

export function createClient({
  url = process.env.JOINERY_URL,
  key = process.env.JOINERY_KEY,
  ...options
}: ClientOptions = {}): Client {
  if (!url || !key || !/^https?:/.test(url)) {
    throw new TypeError("Give an http or https url and a key, or set JOINERY_URL and JOINERY_KEY");
  }
  const { sendNow, resume, ...logger } = createLogger({
    transport: fetchTransport(url, key),
    queue: { events: 100_000, bytes: 64e6 },
    ...options,
  });
  // So that a script which simply ends loses nothing. A signal or process.exit() does not come here.
  const closeAtEnd = (): void => void logger.close();
  process.once("beforeExit", closeAtEnd);

  const call = async (path: string, request?: RequestInit): Promise<Response> => {
    const response = await fetch(routeAt(url, path), {
      ...request,
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    });
    if (response.ok) return response;
    const { message = `Joinery answered with status ${response.status}` } = await response.json().catch(() => ({}));
    throw new JoineryError(response.status, message);
  };

  return {
    ...logger,
    close(timeoutMs) {
      process.off("beforeExit", closeAtEnd);
      return logger.close(timeoutMs);
    },
    async readFeatures(read, timeoutMs = 1000) {
      return (
        await call("features/read", { method: "POST", body: encode(read), signal: AbortSignal.timeout(timeoutMs) })
      ).json();
    },
    async pull(dataset, { version, revision, output, from, to }) {
      const revisions = `datasets/${encodeURIComponent(`${dataset}@${version}`)}/revisions`;
      const manifest: Manifest = await (await call(`${revisions}/${revision ?? "latest"}`)).json();
      for (const { id, summary, excluded } of manifest.alerts) {
        if (!excluded) process.emitWarning(`Revision ${manifest.revision} spans alert ${id}. ${summary}`, "Joinery");
      }
      const query = new URLSearchParams({ format: extname(output).slice(1).toLowerCase() });
      for (const [name, time] of Object.entries({ from, to })) {
        if (time) query.set(name, time instanceof Date ? time.toISOString() : time);
      }
      await removeAbandoned(output);
      const { body, headers } = await call(`${revisions}/${manifest.revision}/examples?${query}`);
      const partial = `${output}.${uuid()}.partial`;
      try {
        await pipeline(body as unknown as AsyncIterable<Uint8Array>, createWriteStream(partial));
        await rename(partial, output);
      } finally {
        await rm(partial, { force: true });
      }
      return { rows: Number(headers.get("joinery-rows")), manifest };
    },
  };
}
