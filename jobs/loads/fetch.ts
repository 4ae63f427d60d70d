import { createWriteStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { ClickHouseLogLevel, createClient } from "@clickhouse/client";
import { expandVariables } from "../../lib/alerts/settings.ts";
import { identifier, list, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import { type SnapshotSource, timeColumnOf } from "../../lib/features/managed-sources.ts";
import { shorten } from "../../lib/json/schema-errors.ts";
import type { Project } from "../../lib/project/project.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import { moveCredentialsToHeader } from "../../lib/url-credentials.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";

/** A source's data, in a local file. */
export interface Fetched {
  name: string;
  path: string;
  format?: string;
  modified?: number;
}

/** The columns that a load reads from a source. */
export const neededBy = (source: SnapshotSource): string[] => [
  ...new Set([
    source.key,
    ...source.attributes,
    ...[source.consent, timeColumnOf(source)].filter((column) => typeof column === "string"),
  ]),
];

/** How long a ClickHouse server may send nothing. It is what `fetch` allows the server of a file. */
const CLICKHOUSE_TIMEOUT = 5 * MINUTE;

const badStatus = (status: number | undefined, body: string): Error =>
  new Error(`it answered with status ${status}. ${shorten(body, 200)}`);

/** Returns when the file was last changed, if the server says. */
async function download(url: string, path: string): Promise<number | undefined> {
  const { address, headers } = moveCredentialsToHeader(url);
  const response = await fetch(address, { headers });
  if (response.status !== 200) throw badStatus(response.status, await response.text());
  await pipeline(response.body ?? [], createWriteStream(path));
  return Date.parse(response.headers.get("last-modified") ?? "") || undefined;
}

/** Adds no setting that a read-only user is refused, which is why the client's own `compression` stays off. */
async function fromClickHouse(url: URL, table: string, columns: Sql[], path: string): Promise<void> {
  // The client rejects URL parameters that it does not know, so they reach the server as settings.
  const { user, password, ...parameters } = Object.fromEntries(url.searchParams);
  const database = decodeURIComponent(url.pathname.slice(1));
  const client = createClient({
    url: url.origin,
    username: decodeURIComponent(url.username) || user,
    password: decodeURIComponent(url.password) || password,
    request_timeout: CLICKHOUSE_TIMEOUT,
    log: { level: ClickHouseLogLevel.OFF },
    http_headers: { "Accept-Encoding": "gzip" },
    // Without the wait, an error after the first row would come with status 200.
    clickhouse_settings: { ...parameters, ...(database && { database }), wait_end_of_query: 1 },
  });
  try {
    const query = sql`SELECT ${list(columns)} FROM ${tableNamed(table)} FORMAT JSONEachRow`.text;
    // The client's own errors leave out the status, which is all that a proxy's answer may say.
    const { stream, http_status_code } = await client.exec({
      query,
      ignore_error_response: true,
      decompress_response_stream: true,
    });
    if (http_status_code !== 200) throw badStatus(http_status_code, await text(stream));
    await pipeline(stream, createWriteStream(path));
  } finally {
    await client.close();
  }
}

/** Every column is read as the text that the database prints, since the engine would drop the offset of a time. */
async function fromDatabase({ localEngine }: Project, url: URL, source: SnapshotSource, path: string): Promise<void> {
  const [database = "", user = "", password = ""] = [url.pathname.slice(1), url.username, url.password].map(
    decodeURIComponent,
  );
  const { table = "" } = source;
  const [schema = "", name = ""] = table.includes(".") ? table.split(".") : ["", table];
  const engine =
    url.protocol === "mysql:"
      ? sql`MySQL(${`${url.hostname}:${url.port || 3306}`}, ${database}, ${table}, ${user}, ${password})`
      : sql`PostgreSQL(${`${url.hostname}:${url.port || 5432}`}, ${database}, ${name}, ${user}, ${password}, ${schema})`;
  const columns = neededBy(source).map((column) => sql`${identifier(column)} Nullable(String)`);
  const { client, exportTo } = await localEngine.connect();
  try {
    await client.command({ query: sql`CREATE TEMPORARY TABLE source (${list(columns)}) ENGINE = ${engine}`.text });
    await exportTo(path, sql`SELECT * FROM source`.text, "JSONEachRow");
  } finally {
    await client.close();
  }
}

export async function fetchSource(project: Project, source: SnapshotSource, folder: string): Promise<Fetched> {
  const from = expandVariables(source.from, project.env);
  const { table, format } = source;
  const url = /^(https?|postgres|postgresql|mysql):\/\//.test(from) && URL.canParse(from) ? new URL(from) : undefined;
  if (url ? /%(?![\da-f]{2})/i.test(url.username + url.password) : table || from.includes("://"))
    throw new UserError(
      "invalid",
      `The from of ${source.name} must be a path, or begin with http://, https://, postgres:// or mysql://, with any password percent-encoded`,
    );
  const path = url ? join(folder, "source") : resolve(source.folder, from);
  try {
    if (!url) return { name: from, path, format, modified: Math.floor((await stat(path)).mtimeMs) };
    if (!table) return { name: basename(url.pathname), path, format, modified: await download(from, path) };
    if (url.protocol.startsWith("http")) await fromClickHouse(url, table, neededBy(source).map(identifier), path);
    else await fromDatabase(project, url, source, path);
    return { name: table, path, format: "ndjson" };
  } catch (error) {
    const cause = messageOf((error as Error).cause ?? error);
    const told = url?.password ? cause.replaceAll(decodeURIComponent(url.password), "***") : cause;
    throw new UserError(
      "unavailable",
      `Cannot read ${url ? `${source.name} from ${url.host}` : from}: ${shorten(told, 300)}`,
    );
  }
}
