import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Sql } from "../../lib/clickhouse/sql.ts";
import { by, CLICKED, click, feed, HOUR, impression, MINUTE, on, outcome, PRICE, prediction, price } from "./events.ts";
import { aggregate } from "./features.ts";
import { attribute, catalog } from "./loads.ts";

export const T = on("10:00");

/** Every kind of feature that can hold something of a person. */
export const personalSettings = (users, settings = {}) => {
  const features = [
    PRICE,
    attribute("bio", { entity: "user", type: "text", freshness: { target: "1m", fallback: "keep" } }),
    attribute("mood", { entity: "session", type: "text" }),
    attribute("segment", { entity: "user", type: "text" }),
    aggregate("searches", { aggregate: "list", of: "properties.query", type: "text" }),
    aggregate("pair_clicks", { entity: ["item", "user"] }),
    aggregate("item_clicks", { entity: "item" }),
    aggregate("item_fans", { entity: "item", aggregate: "distinct", of: "user_id" }),
  ];
  const rows = users.map((user) => `${user},${user} segment`).join("\n");
  const sources = [catalog(`sku,segment\n${rows}`, { entity: "user", consent: true, columns: { segment: "text" } })];
  const dataset = { labels: { clicked: { ...CLICKED, grace: "0s" } }, features: features.map(({ name }) => name) };
  return feed(dataset, { features, sources, ...settings });
};

/** Events whose every id and text holds the user's name. Several name no user. */
export function eventsOf(user, time = T) {
  const [own, secret] = [by(user, `${user}-session`), { query: `${user} secret` }];
  const id = (name) => `${user}-${name}`;
  return [
    prediction(id("scored"), time - 1, [{ item_id: "book", inputs: secret }], { request_id: id("request") }),
    impression(id("shown"), time, { ...own, request_id: id("request"), properties: secret }),
    click(id("shown"), time + MINUTE, { properties: secret }),
    impression(id("before-login"), time - HOUR, { session_id: own.session_id, consent: true, properties: secret }),
    click(id("before-login"), time - HOUR + 1),
    outcome(id("bought"), time + 2, { ...own, action: "purchase", item_id: "book", properties: secret }),
    price(id("bio"), time - 2 * HOUR, 0, { entity: "user", key: user, consent: true, values: { bio: id("bio") } }),
    price(id("mood"), time - 2 * HOUR, 0, {
      entity: "session",
      key: own.session_id,
      consent: true,
      values: { mood: id("mood") },
    }),
  ];
}

export const rejectedOf = (user) => [
  impression(`${user}-bad`, T, { ...by(user), position: -1, properties: { query: `${user} secret` } }),
  ...["userId", "usr"].map((field) => impression(`${user}-${field}`, T, { [field]: user, consent: true })),
  impression(`${user}-nested`, T, { context: { visitor: user }, consent: true }),
  outcome(`${user}-typo`, T, { impression_id: `${user}-shown`, value: "x", consent: true }),
];

/** The tables that hold any of some texts, on any node. They come from the catalogue, so that none can be forgotten. */
export async function tablesHolding({ store }, texts) {
  const found = new Set();
  for (let node = 0; node < store.engine.nodes; node++) {
    const column = (query) => store.use("test", (db) => db.column(new Sql(query)), node);
    for (const table of await column(
      "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'",
    )) {
      const needles = texts.map((text) => `'${text}'`);
      const [rows] = await column(
        `SELECT countIf(multiSearchAny(formatRow('TSV', *), [${needles}])) FROM \`${table}\``,
      );
      if (rows) found.add(table.replace(/_local$/, "").replace(/_v\d+_[0-9a-f]{8}/, ""));
    }
  }
  return [...found].sort();
}

export function filesHolding(folders, texts) {
  function search(path, isFolder) {
    try {
      if (!isFolder) return texts.some((text) => readFileSync(path).includes(text)) ? [path] : [];
      return readdirSync(path, { withFileTypes: true })
        .filter((entry) => entry.isFile() || entry.isDirectory())
        .flatMap((entry) => search(join(path, entry.name), entry.isDirectory()));
    } catch (error) {
      // A merge has just removed it.
      if (error.code === "ENOENT") return [];
      throw error;
    }
  }
  return folders.flatMap((folder) => search(folder, true));
}

export const erase = (joinery, ...user_ids) => joinery.call("/v1/erasures", { user_ids });
export const requestErasure = (joinery, ...user_ids) => joinery.call("/v1/erasures", { user_ids, wait: false });
export const storedIds = async (joinery) =>
  (await joinery.query("SELECT id FROM current_events ORDER BY id")).map(({ id }) => id);

/** Makes each statement that holds `words` fail, as a crash at that step would. Gives the function that mends the store. */
export function failAt({ project: { store } }, words) {
  const { use } = store;
  const failing = (db) =>
    new Proxy(db, {
      get:
        (_, name) =>
        (statement, ...rest) =>
          String(statement.text).includes(words) ? Promise.reject(new Error("killed")) : db[name](statement, ...rest),
    });
  store.use = (origin, work, node) => use(origin, (db) => work(failing(db)), node);
  return () => {
    store.use = use;
  };
}
