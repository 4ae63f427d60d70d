import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { pino } from "pino";
import { Registry } from "prom-client";
import { onTestFinished } from "vitest";
import { restore } from "../../jobs/backup/restore.ts";
import { buildDataset } from "../../jobs/datasets/build.ts";
import { findRevision } from "../../jobs/datasets/catalog.ts";
import { exportRevision } from "../../jobs/datasets/export.ts";
import { healthReport } from "../../jobs/health/report.ts";
import { importFiles } from "../../jobs/import/import.ts";
import { settleUpToNow } from "../../jobs/settle/settle.ts";
import { Sql } from "../../lib/clickhouse/sql.ts";
import { parseConfig } from "../../lib/config/config.ts";
import { createKeyring } from "../../lib/project/keyring.ts";
import { openProjectOn } from "../../lib/project/project.ts";
import { defineTable } from "../../lib/store/topology.ts";
import { createFeatureService } from "../../services/features/service.ts";
import { createApp } from "../../services/server/app.ts";
import { startSink } from "../../services/sink/sink.ts";
import { borrowDatabase, newStore } from "./databases.ts";
import { tempFolder, writeTemp } from "./temp.ts";

export { engine, newStore } from "./databases.ts";
export { tempFolder, writeTemp };

export const KEYS = { client: "client-key", server: "server-key", reader: "reader-key", admin: "admin-key" };
export const SITE = "http://joinery.test";

/** The suite also runs through Kafka and on Redis, when these name them. */
const { TEST_KAFKA_BROKERS, TEST_REDIS_URL } = process.env;
/** Kafka's topics outlive a test, so each loan of a database has topics of its own. */
const topicPrefixes = new Map();

export const toMs = (time) => (typeof time === "string" ? Date.parse(time) : time);

const START = Date.parse("2026-03-01T00:00:00Z");

/**
 * A Joinery with a database of its own and a clock that the test sets. To start one again, give its `database`. With
 * `now` it starts at that true time, with `clockError` under a wrong clock, and with another `boot` after a reboot.
 */
export async function startJoinery(
  settings = {},
  {
    database = undefined,
    secret = "test secret",
    env = {},
    sink = true,
    now = START,
    clockError = 0,
    boot = "test",
  } = {},
) {
  const configOf = (value) => parseConfig({ name: "joinery.yaml", text: JSON.stringify(value) });
  const store = await newStore(database ?? (await borrowDatabase()));
  if (!database) topicPrefixes.set(store.database, randomUUID());
  const time = { now: toMs(now) + clockError, error: clockError, elapsed: 0 };
  const options = {
    config: configOf(settings),
    dataDir: tempFolder(),
    env: {
      JOINERY_SECRET: secret,
      KAFKA_BROKERS: TEST_KAFKA_BROKERS,
      REDIS_URL: TEST_REDIS_URL,
      KAFKA_TOPIC_PREFIX: topicPrefixes.get(store.database) ?? store.database,
      ...env,
    },
    clock: () => time.now,
    monotonic: () => time.now - time.error - START,
    boot,
    sleep: (ms) => joinery.whileWaiting(ms),
  };
  const project = await openProjectOn(store, options);
  // The timekeeper's monotonic clock goes back with `at`, so that it sees no step. The one for intervals never does.
  project.monotonic = () => time.elapsed;
  const logged = [];
  const log = pino({}, { write: (line) => logged.push(line) });
  const features = createFeatureService(project, log);
  const app = await createApp({
    project,
    features,
    keyring: createKeyring(KEYS),
    log,
    registry: new Registry(),
    instance: "test",
    site: () => SITE,
    parts: { collector: true, api: true },
  });
  let stopping: Promise<void> | undefined;
  const stopSink = project.kafka && sink ? startSink(project, project.kafka, log) : undefined;

  const joinery = {
    project,
    app,
    logged,
    log,
    database: store.database,
    /** What happens while a build waits for other collectors. */
    whileWaiting: async (_ms) => {},
    /** Lets time pass until the wall clock shows `moment`. An earlier one is travel in time, and no step of the clock. */
    at(moment) {
      time.elapsed += Math.max(0, toMs(moment) - time.now);
      time.now = toMs(moment);
      return joinery;
    },
    pass: (ms) => joinery.at(time.now + ms),
    /** Moves the wall clock while no time passes, as a bad time server does. */
    stepClock(ms) {
      time.now += ms;
      time.error += ms;
      // A server looks at its clock many times a second.
      project.clock();
      return joinery;
    },
    async post(body, { key = KEYS.server, headers = {} } = {}) {
      const payload = typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body);
      const response = await app.inject({
        method: "POST",
        url: "/v1/events",
        headers: { authorization: `Bearer ${key}`, "content-type": "application/json", ...headers },
        payload,
      });
      return { status: response.statusCode, headers: response.headers, ...response.json() };
    },
    get: (url, key = KEYS.reader) => app.inject({ url, headers: { authorization: `Bearer ${key}` } }),
    importFile: (name, content, mapping = undefined, request = {}) =>
      importFiles(project, {
        files: [{ name, path: writeTemp(name, content) }],
        mapping: mapping && { name: "mapping.yaml", text: JSON.stringify(mapping) },
        ...request,
      }),
    /** Stores events as a log that is whole. Each counts as received on time unless it says otherwise. */
    async load(events, request = { complete: true }) {
      joinery.at(Math.max(time.now, ...events.map((event) => toMs(event.received_at ?? event.time))));
      const report = await joinery.importFile(
        "events.ndjson",
        events.map((event) => JSON.stringify(event)).join("\n"),
        undefined,
        request,
      );
      if (report.rejected) throw new Error(JSON.stringify(report.rejections));
      return report;
    },
    /** Builds the first dataset of the configuration, or of `options.settings`. */
    build: (options = {}) => buildDataset(project, configOf(options.settings ?? settings).datasets[0], options),
    async pull({ dataset = "feed", revision = undefined, format = "ndjson", range = {} } = {}) {
      const found = await store.use("test", (db) => findRevision(db, [], { name: dataset }, revision));
      return (await exportRevision(project, found, format, range)).file;
    },
    async examples(options = {}) {
      const text = readFileSync(await joinery.pull(options), "utf8");
      return text
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    },
    restore: (file, options = { without_erasures: true }) =>
      restore(project, { file, ...options }, { actor: "admin", updater: features.updater }),
    /** Posts to the API as the admin. */
    async call(url, payload = {}) {
      return (
        await app.inject({ method: "POST", url, payload, headers: { authorization: `Bearer ${KEYS.admin}` } })
      ).json();
    },
    json: async (url) => (await joinery.get(url)).json(),
    features,
    /** Brings the online store up to now. */
    async catchUp() {
      await features.updater.update();
      await features.updater.loaded();
      return joinery;
    },
    read: (names, entities, request_id = undefined) =>
      joinery.call("/v1/features/read", { features: names, entities, request_id }),
    /** Runs the health job. */
    alerts: async () => (await joinery.call("/v1/health/runs")).alerts,
    health: (query = {}) => healthReport(project, query),
    rows: (text) => store.use("test", (db) => db.rows(new Sql(text))),
    /** Settles first. */
    query: (text) => settleUpToNow(project).then(() => joinery.rows(text)),
    run: (text) => store.use("test", (db) => db.run(new Sql(text))),
    /** Changes a table on every node that has it. */
    alter: (text) => defineTable(store, new Sql(text)),
    stop() {
      stopping ??= app.close().then(stopSink).then(project.close);
      return stopping;
    },
  };
  onTestFinished(joinery.stop);
  return joinery;
}
