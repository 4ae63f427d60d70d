import { createWriteStream } from "node:fs";
import { readdir, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, extname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import {
  type AnyInput,
  type InputOf,
  methodOf,
  pathOf,
  type ReplyOf,
  type RouteName,
} from "../../schemas/api/calls.ts";
import type { FeatureRead, FeatureRows, Manifest } from "../../schemas/types/api.ts";
import { createLogger, type Logger, type LoggerOptions } from "./core.ts";
import { encode } from "./events.ts";
import { uuid } from "./ids.ts";
import { fetchTransport } from "./transport.ts";

export type { FeatureRows, Manifest, ServedValue as FeatureValue } from "../../schemas/types/api.ts";
export type { Attribute, Fields, Impression, JoineryEvent, Outcome, Prediction, Problem, Report } from "./core.ts";

export interface ClientOptions extends Partial<LoggerOptions> {
  /** JOINERY_URL by default. */
  url?: string;
  /** JOINERY_KEY by default. Logging needs the server key, and pulling the reader key. */
  key?: string;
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

const timeText = (time?: string | Date): string | undefined =>
  time instanceof Date ? time.toISOString() : time || undefined;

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

  const send = async <Name extends RouteName>(
    name: Name,
    input: InputOf<Name>,
    signal?: AbortSignal,
  ): Promise<Response> => {
    const { params, query = {}, body } = input as AnyInput;
    const address = new URL(`${url.replace(/\/+$/, "")}${pathOf(name, params)}`);
    for (const [parameter, value] of Object.entries(query))
      if (value !== undefined) address.searchParams.set(parameter, value);
    const response = await fetch(address, {
      method: methodOf(name),
      body: body ? encode(body) : undefined,
      signal,
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    });
    if (response.ok) return response;
    const { message = `Joinery answered with status ${response.status}` } = await response.json().catch(() => ({}));
    throw new JoineryError(response.status, message);
  };
  const call = async <Name extends RouteName>(
    name: Name,
    input: InputOf<Name>,
    signal?: AbortSignal,
  ): Promise<ReplyOf<Name>> => (await send(name, input, signal)).json();

  return {
    ...logger,
    close(timeoutMs) {
      process.off("beforeExit", closeAtEnd);
      return logger.close(timeoutMs);
    },
    async readFeatures(read, timeoutMs = 1000) {
      return call("POST /v1/features/read", { body: read }, AbortSignal.timeout(timeoutMs));
    },
    async pull(dataset, { version, revision, output, from, to }) {
      const params = { dataset: `${dataset}@${version}`, revision: revision ?? "latest" };
      const manifest = await call("GET /v1/datasets/:dataset/revisions/:revision", { params });
      for (const { id, summary, excluded } of manifest.alerts) {
        if (!excluded) process.emitWarning(`Revision ${manifest.revision} spans alert ${id}. ${summary}`, "Joinery");
      }
      // The server names the formats if the extension is none of them.
      const format = extname(output).slice(1).toLowerCase() as "parquet";
      const query = { format, from: timeText(from), to: timeText(to) };
      await removeAbandoned(output);
      const { body, headers } = await send("GET /v1/datasets/:dataset/revisions/:revision/examples", {
        params: { ...params, revision: manifest.revision },
        query,
      });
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
