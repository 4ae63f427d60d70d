import { writeFileSync } from "node:fs";
import { feed } from "./events.ts";
import { startJoinery, writeTemp } from "./harness.ts";

export const catalog = (csv, settings = {}) => ({
  name: "catalog",
  owner: "catalog-team",
  entity: "item",
  from: writeTemp("catalog.csv", csv),
  key: "sku",
  columns: { price: "number", shelf: "text" },
  ...settings,
});

export const attribute = (name, settings = {}) => ({
  name,
  owner: "catalog-team",
  entity: "item",
  attribute: name,
  refresh: "15m",
  freshness: { target: "1h" },
  ...settings,
});

/** What is served for some items, a millisecond later: nothing is known at its own moment. */
export async function served(joinery, names, items) {
  await joinery.at(joinery.project.clock() + 1).catchUp();
  return (
    await joinery.read(
      names,
      items.map((item_id) => ({ item_id })),
    )
  ).rows;
}

export const firing = async (joinery) =>
  (await joinery.json("/v1/alerts")).alerts.filter(({ status }) => status === "firing");

export const OF_PRICES = { entity: "item.shelf", from: { type: "attribute", entity: "item" }, of: "values.price" };
export const iso = (time) => new Date(time).toISOString();

/** A Joinery with the source `catalog`, and a dataset of all the features. `loadRows` takes values by key. */
export async function startWithCatalog(features, settings = {}, database = undefined) {
  const source = catalog("", { as_of: "$loaded", ...settings });
  const config = feed({ features: features.map(({ name }) => name) }, { sources: [source], features });
  const joinery = await startJoinery(config, { database });
  const loadRows = async (rows, body = {}) => {
    const lines = Object.entries(rows).map(([key, values]) => [key, values.price, values.shelf ?? "s"].join());
    writeFileSync(source.from, ["sku,price,shelf", ...lines].join("\n"));
    const report = await joinery.call("/v1/snapshots/catalog/loads", { force: true, ...body });
    if (!report.version) throw new Error(report.message);
    return report;
  };
  return Object.assign(joinery, { loadRows });
}
