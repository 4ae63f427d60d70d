import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Agent, type Dispatcher, request } from "undici";
import type { RestoreReport, RestoreRequest } from "../../jobs/backup/restore.ts";
import type { ImportReport, ImportRequest } from "../../jobs/import/import.ts";
import type { TextFile } from "../../lib/json/yaml-file.ts";
import type { OnProgress } from "../../lib/progress.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import type { ImportBody } from "../../services/api/imports.ts";
import type { ErrorBody } from "../../services/http/errors.ts";
import { PROGRESS_TYPE, type WorkLine } from "../../services/http/long-work.ts";

/** Commands do their work through the API, also when it is served by their own process. */
export interface Backend {
  get<Result>(path: string, query?: Query, onProgress?: OnProgress): Promise<Result>;
  post<Result>(path: string, body: object, query?: Query, onProgress?: OnProgress): Promise<Result>;
  /** Returns the number of rows, if the answer states it. With a body it is a POST. */
  download(path: string, query: Query, open: () => Writable, onProgress: OnProgress, body?: object): Promise<number>;
  /** Gives the id under which the server keeps the file. */
  upload(file: string, onProgress: OnProgress): Promise<string>;
  restore(request: RestoreRequest, onProgress: OnProgress): Promise<RestoreReport>;
  importFiles(request: ImportRequest, onProgress: OnProgress): Promise<ImportReport>;
  /** The caller's configuration, where it may be newer than the server's. */
  readConfig?(): TextFile | undefined;
  close(): Promise<void>;
}

type Query = Record<string, string | number | boolean | undefined>;
type Extras = Partial<Pick<Dispatcher.RequestOptions, "method" | "body">> & { headers?: Record<string, string> };

const userErrorFrom = ({ error, message }: ErrorBody): UserError =>
  new UserError(error === "failed" ? "unavailable" : error, message);

const posting = (body: object): Extras => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify(body),
});

export const datasetPath = (dataset: string, rest: string): string =>
  `/v1/datasets/${encodeURIComponent(dataset)}/${rest}`;

/** Passes bytes on, and reports how many of `total`, which may be unknown, have gone by. */
const metered = (step: string, total: number, onProgress: OnProgress) =>
  async function* (chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let done = 0;
    for await (const chunk of chunks) {
      done += chunk.length;
      onProgress(total ? { step, done, total } : { step: `${step}: ${Math.round(done / 1e6)} MB`, done: 0, total: 1 });
      yield chunk;
    }
  };

export function remoteBackend(url: string, key: string): Backend {
  // A build or an export can be silent for longer than any time-out.
  const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
  const origin = new URL(url).origin;
  const lost = (cause: unknown): never => {
    if (cause instanceof UserError) throw cause;
    throw new UserError("unavailable", `The request to ${origin} failed: ${messageOf(cause)}`);
  };

  async function send(path: string, query: Query = {}, extras: Extras = {}): Promise<Dispatcher.ResponseData> {
    const address = new URL(`${url.replace(/\/+$/, "")}${path}`);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) address.searchParams.set(name, String(value));
    const headers = { ...extras.headers, authorization: `Bearer ${key}` };
    const response = await request(address, { ...extras, headers, dispatcher }).catch(lost);
    if (response.statusCode === 200) return response;
    const body = (await response.body.json().catch(() => ({}))) as Partial<ErrorBody>;
    throw userErrorFrom({ error: "failed", message: `${origin} answered with status ${response.statusCode}`, ...body });
  }

  async function call<Result>(
    path: string,
    query: Query = {},
    extras: Extras = {},
    onProgress?: OnProgress,
  ): Promise<Result> {
    const response = await send(path, query, { ...extras, headers: { ...extras.headers, accept: PROGRESS_TYPE } });
    if (!String(response.headers["content-type"]).startsWith(PROGRESS_TYPE))
      return (await response.body.json()) as Result;
    let line: WorkLine<Result> | undefined;
    for await (const text of createInterface({ input: response.body })) {
      line = JSON.parse(text) as WorkLine<Result>;
      if ("progress" in line) onProgress?.(line.progress);
    }
    if (line && "error" in line) throw userErrorFrom(line);
    return line && "result" in line ? line.result : lost("the answer ended before the result");
  }

  async function upload(path: string, onProgress: OnProgress): Promise<string> {
    const body = metered(`Uploading ${basename(path)}`, (await stat(path)).size, onProgress)(createReadStream(path));
    const headers = { "content-type": "application/octet-stream" };
    return (await call<{ upload: string }>("/v1/uploads", {}, { method: "POST", headers, body: body as never })).upload;
  }

  const backend: Backend = {
    get: <Result>(path: string, query?: Query, onProgress?: OnProgress) =>
      call<Result>(path, query, {}, onProgress).catch(lost),
    post: <Result>(path: string, body: object, query?: Query, onProgress?: OnProgress) =>
      call<Result>(path, query, posting(body), onProgress).catch(lost),
    async download(path, query, open, onProgress, sent) {
      onProgress({ step: "Writing the file", done: 0, total: 1 });
      const { body, headers } = await send(path, query, sent && posting(sent));
      await pipeline(body, metered("Downloading", Number(headers["content-length"]), onProgress), open()).catch(lost);
      return Number(headers["joinery-rows"]);
    },
    async importFiles({ files, ...options }, onProgress) {
      const body: ImportBody = { ...options, files: [] };
      for (const { path, ...part } of files) body.files.push({ ...part, upload: await upload(path, onProgress) });
      return backend.post("/v1/imports", body, {}, onProgress);
    },
    upload,
    async restore({ file, erasures, without_erasures }, onProgress) {
      const body = { erasures: erasures && (await upload(erasures, onProgress)), without_erasures };
      return backend.post("/v1/restores", { upload: await upload(file, onProgress), ...body }, {}, onProgress);
    },
    close: () => dispatcher.destroy(),
  };
  return backend;
}
