import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Agent, type Dispatcher, request } from "undici";
import type { RestoreRequest } from "../../jobs/backup/restore.ts";
import type { ImportRequest } from "../../jobs/import/import.ts";
import type { OnProgress } from "../../lib/progress.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import {
  type AnyInput,
  type BodyOf,
  type CallArguments,
  type InputOf,
  methodOf,
  pathOf,
  type ReplyOf,
  type RouteName,
} from "../../schemas/api/calls.ts";
import type { ErrorBody, ImportReport, RestoreReport, TextFile } from "../../schemas/types/api.ts";
import { PROGRESS_TYPE, type WorkLine } from "../../services/http/long-work.ts";

/** Commands do their work through the API, also when it is served by their own process. */
export interface Backend {
  call<Name extends RouteName>(
    name: Name,
    ...input: CallArguments<Name, { onProgress?: OnProgress }>
  ): Promise<ReplyOf<Name>>;
  /** Writes a route's file to the stream that `open` gives. Returns the number of rows, if the answer states it. */
  download<Name extends RouteName>(
    name: Name,
    input: InputOf<Name> & { open(): Writable; onProgress: OnProgress },
  ): Promise<number>;
  /** Gives the id under which the server keeps the file. */
  upload(file: string, onProgress: OnProgress): Promise<string>;
  restore(request: RestoreRequest, onProgress: OnProgress): Promise<RestoreReport>;
  importFiles(request: ImportRequest, onProgress: OnProgress): Promise<ImportReport>;
  /** The caller's configuration, where it may be newer than the server's. */
  readConfig?(): TextFile | undefined;
  close(): Promise<void>;
}

type Payload = Pick<Dispatcher.RequestOptions, "body"> & { headers?: Record<string, string> };
type Call = AnyInput & { onProgress?: OnProgress };

const userErrorFrom = ({ error, message }: ErrorBody): UserError =>
  new UserError(error === "failed" ? "unavailable" : error, message);

const jsonPayload = (name: RouteName, { body = {} }: AnyInput): Payload =>
  methodOf(name) === "POST" ? { headers: { "content-type": "application/json" }, body: JSON.stringify(body) } : {};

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
  const failRequest = (cause: unknown): never => {
    if (cause instanceof UserError) throw cause;
    throw new UserError("unavailable", `The request to ${origin} failed: ${messageOf(cause)}`);
  };

  async function send(
    name: RouteName,
    { params, query = {} }: AnyInput,
    payload: Payload,
  ): Promise<Dispatcher.ResponseData> {
    const address = new URL(`${url.replace(/\/+$/, "")}${pathOf(name, params)}`);
    for (const [parameter, value] of Object.entries(query))
      if (value !== undefined) address.searchParams.set(parameter, String(value));
    const headers = { ...payload.headers, authorization: `Bearer ${key}` };
    const response = await request(address, { ...payload, method: methodOf(name), headers, dispatcher }).catch(
      failRequest,
    );
    if (response.statusCode === 200) return response;
    const body = (await response.body.json().catch(() => ({}))) as Partial<ErrorBody>;
    throw userErrorFrom({ error: "failed", message: `${origin} answered with status ${response.statusCode}`, ...body });
  }

  async function call<Name extends RouteName>(
    name: Name,
    input: Call = {},
    payload = jsonPayload(name, input),
  ): Promise<ReplyOf<Name>> {
    const response = await send(name, input, { ...payload, headers: { ...payload.headers, accept: PROGRESS_TYPE } });
    if (!String(response.headers["content-type"]).startsWith(PROGRESS_TYPE))
      return (await response.body.json()) as ReplyOf<Name>;
    let line: WorkLine<ReplyOf<Name>> | undefined;
    for await (const text of createInterface({ input: response.body })) {
      line = JSON.parse(text) as WorkLine<ReplyOf<Name>>;
      if ("progress" in line) input.onProgress?.(line.progress);
    }
    if (line && "error" in line) throw userErrorFrom(line);
    return line && "result" in line ? line.result : failRequest("the answer ended before the result");
  }

  async function upload(path: string, onProgress: OnProgress): Promise<string> {
    const body = metered(`Uploading ${basename(path)}`, (await stat(path)).size, onProgress)(createReadStream(path));
    const headers = { "content-type": "application/octet-stream" };
    return (await call("POST /v1/uploads", {}, { headers, body: body as never })).upload;
  }

  const backend: Backend = {
    call: (name, ...[input]) => call(name, input as Call).catch(failRequest),
    async download(name, input) {
      const { open, onProgress } = input;
      onProgress({ step: "Writing the file", done: 0, total: 1 });
      const { body, headers } = await send(name, input as Call, jsonPayload(name, input as Call));
      await pipeline(body, metered("Downloading", Number(headers["content-length"]), onProgress), open()).catch(
        failRequest,
      );
      return Number(headers["joinery-rows"]);
    },
    async importFiles({ files, ...options }, onProgress) {
      const body: BodyOf<"POST /v1/imports"> = { ...options, files: [] };
      for (const { path, ...part } of files) body.files.push({ ...part, upload: await upload(path, onProgress) });
      return backend.call("POST /v1/imports", { body, onProgress });
    },
    upload,
    async restore({ file, erasures, without_erasures }, onProgress) {
      const ledger = erasures && (await upload(erasures, onProgress));
      const body = { upload: await upload(file, onProgress), erasures: ledger, without_erasures };
      return backend.call("POST /v1/restores", { body, onProgress });
    },
    close: () => dispatcher.destroy(),
  };
  return backend;
}
