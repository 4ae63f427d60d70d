import { createReadStream, createWriteStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { Agent, type Dispatcher, request } from "undici";
import type { VersionListing } from "../../jobs/pull/catalog.ts";
import type { TextFile } from "../../lib/config/yaml-file.ts";
import type { Manifest } from "../../lib/datasets/manifest.ts";
import type { OnProgress } from "../../lib/progress.ts";
import { messageOf, Refusal } from "../../lib/refusal.ts";
import type { ImportBody } from "../../services/api/imports.ts";
import type { ErrorBody } from "../../services/http/errors.ts";
import { PROGRESS_TYPE, type WorkLine } from "../../services/http/long-work.ts";
import type { Backend } from "./backend.ts";

type Query = Record<string, string | number | undefined>;
type Extras = Partial<Pick<Dispatcher.RequestOptions, "method" | "body">> & { headers?: Record<string, string> };

const refusalFrom = ({ error, message }: ErrorBody): Refusal =>
  new Refusal(error === "failed" ? "unavailable" : error, message);
const revisionsPath = (dataset: string): string => `/v1/datasets/${encodeURIComponent(dataset)}/revisions`;

/** Passes bytes on, and reports how many of `total` have gone by. */
const metered = (step: string, total: number, onProgress: OnProgress) =>
  async function* (chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let done = 0;
    for await (const chunk of chunks) {
      done += chunk.length;
      onProgress({ step, done, total });
      yield chunk;
    }
  };

/** With `readConfig`, builds use the caller's configuration, which may be newer than the server's. */
export function remoteBackend(url: string, key: string, readConfig?: () => TextFile | undefined): Backend {
  // A build or an export can be silent for longer than any time-out.
  const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
  const origin = new URL(url).origin;
  const lost = (cause: unknown): never => {
    if (cause instanceof Refusal) throw cause;
    throw new Refusal("unavailable", `The request to ${origin} failed: ${messageOf(cause)}`);
  };

  async function send(path: string, query: Query = {}, extras: Extras = {}): Promise<Dispatcher.ResponseData> {
    const address = new URL(`${url.replace(/\/+$/, "")}${path}`);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) address.searchParams.set(name, String(value));
    const headers = { ...extras.headers, authorization: `Bearer ${key}` };
    const response = await request(address, { ...extras, headers, dispatcher }).catch(lost);
    if (response.statusCode === 200) return response;
    const body = (await response.body.json().catch(() => ({}))) as Partial<ErrorBody>;
    throw refusalFrom({ error: "failed", message: `${origin} answered with status ${response.statusCode}`, ...body });
  }

  const json = async <Result>(...call: Parameters<typeof send>): Promise<Result> =>
    (await send(...call)).body.json().catch(lost) as Promise<Result>;

  async function longWork<Result>(path: string, query: Query, body: object, onProgress: OnProgress): Promise<Result> {
    const headers = { "content-type": "application/json", accept: PROGRESS_TYPE };
    const response = await send(path, query, { method: "POST", headers, body: JSON.stringify(body) });
    let line: WorkLine<Result> | undefined;
    for await (const text of createInterface({ input: response.body })) {
      line = JSON.parse(text) as WorkLine<Result>;
      if ("progress" in line) onProgress(line.progress);
    }
    if (line && "error" in line) throw refusalFrom(line);
    return line && "result" in line ? line.result : lost("the answer ended before the result");
  }

  async function upload(path: string, onProgress: OnProgress): Promise<string> {
    const body = metered(`Uploading ${basename(path)}`, (await stat(path)).size, onProgress)(createReadStream(path));
    const headers = { "content-type": "application/octet-stream" };
    return (await json<{ upload: string }>("/v1/uploads", {}, { method: "POST", headers, body: body as never })).upload;
  }

  return {
    datasets: async () => (await json<{ datasets: VersionListing[] }>("/v1/datasets")).datasets,
    revisions: async (dataset, limit) =>
      (await json<{ revisions: Manifest[] }>(revisionsPath(dataset), { limit })).revisions,
    manifest: (dataset, revision) => json(`${revisionsPath(dataset)}/${revision ?? "latest"}`),
    build: (dataset, as_of, onProgress) =>
      longWork<Manifest>(revisionsPath(dataset), { as_of }, { config: readConfig?.() }, onProgress).catch(lost),
    async download(dataset, revision, query, file, onProgress) {
      const { body, headers } = await send(`${revisionsPath(dataset)}/${revision}/examples`, { ...query });
      await pipeline(
        body,
        metered("Downloading", Number(headers["content-length"]), onProgress),
        createWriteStream(file),
      ).catch(lost);
      return Number(headers["joinery-rows"]);
    },
    health: (query) => json("/v1/health", { ...query }),
    async importFiles({ files, ...options }, onProgress) {
      const body: ImportBody = { ...options, files: [] };
      for (const { name, path } of files) body.files.push({ name, upload: await upload(path, onProgress) });
      return longWork<Awaited<ReturnType<Backend["importFiles"]>>>("/v1/imports", {}, body, onProgress).catch(lost);
    },
    close: () => dispatcher.destroy(),
  };
}
