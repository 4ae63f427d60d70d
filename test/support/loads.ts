import { writeTemp } from "./harness.ts";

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
