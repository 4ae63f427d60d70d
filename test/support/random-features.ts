import { checkpoint } from "../../lib/features/offline/history.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import { currentView } from "../../lib/store/read-view.ts";
import { HOUR, MINUTE } from "./events.ts";
import { aggregate, SERVED } from "./features.ts";
import { randomDeliveries } from "./random-traffic.ts";

const AGGREGATES = ["sum", "count", "max", "min", "avg", "distinct", "last", "list"];
export const ENTITIES = ["u1", "u2", "u3", undefined].flatMap((user_id) =>
  ["a", "b", "c"].map((item_id) => ({
    user_id,
    item_id,
    position: 0,
    model_version: item_id === "c" ? "m2" : "m1",
    experiments: { ranker: user_id === "u1" ? "b" : "a" },
    context: { surface: item_id === "c" ? "search" : "home" },
  })),
);

const fieldsFor = (kind) =>
  ["distinct", "last", "list"].includes(kind)
    ? ["value", "item_id", "context.surface", "impression.item_id"]
    : ["value", "value", "properties.seconds", "impression.properties.seconds"];

export function randomFeatures(random) {
  const windows = {
    fixed: () => ({ fixed: random.pick(["1h", "3h"]) }),
    sliding: () => random.pick([{ sliding: "90m" }, { sliding: "2h", step: "30m" }, { sliding: "20m" }]),
    all: () => "all",
  };
  const any = (name, kind, window, more = {}) => {
    const isShown = random.chance(0.2) && ["count", "distinct", "last", "list"].includes(kind);
    return aggregate(name, {
      entity: random.pick([
        "user",
        "item",
        ["user", "item"],
        ["user", "item.level"],
        "item.level",
        "context.surface",
        ["item", "context.surface"],
        ["impression.user", "impression.context.surface"],
        ["item", "position"],
      ]),
      from: isShown
        ? { type: "impression" }
        : {
            type: "outcome",
            ...random.pick([
              {},
              { action: "click" },
              { where: { "properties.seconds": { gte: 30 } } },
              { action: "click", where: { "context.surface": { not: "search" } } },
              { where: { "impression.context.surface": random.pick(["home", { not: "home" }]) } },
            ]),
          },
      aggregate: kind,
      ...(kind !== "count" && { of: isShown ? "item_id" : random.pick(fieldsFor(kind)) }),
      ...(kind === "list" && { limit: 3 }),
      ...(random.chance(0.15) && { delay: "30m" }),
      window: windows[window](),
      ...more,
    });
  };
  const predicted = (name, type, kind, window, { entity = random.pick(["item", "user"]), where, of }) =>
    any(name, kind, window, { entity, from: { type, where }, of });
  const [anyType, anyWindow] = [["impression", "outcome"], Object.keys(windows)].map((all) => () => random.pick(all));
  const ruledOut = () => random.pick([{ model_version: { not: "m1" } }, { "experiments.ranker": { not: "a" } }]);
  return [
    predicted("by_model_all", "impression", "count", "all", { entity: "model_version" }),
    predicted("by_arm", anyType(), "count", anyWindow(), { entity: ["item", "experiments.ranker"] }),
    predicted("of_model_all", "outcome", "count", "all", { where: { model_version: "m1" } }),
    predicted("of_others_all", "impression", "count", "all", { where: { model_version: { not: "m1" } } }),
    predicted("ruled_out", anyType(), random.pick(AGGREGATES.filter((kind) => kind !== "count")), anyWindow(), {
      where: ruledOut(),
      of: "position",
    }),
    predicted("of_inputs", anyType(), random.pick(["sum", "avg", "max"]), anyWindow(), {
      of: random.pick(["score", "propensity", "inputs.prior"]),
    }),
    ...AGGREGATES.flatMap((kind) => Object.keys(windows).map((window) => any(`${kind}_${window}`, kind, window))),
    // A decay epoch is 48 half-lives, so the traffic crosses one.
    any("decayed_sum", "sum", "all", { half_life: "15m" }),
    any("decayed_count", "count", "sliding", { half_life: "5m" }),
    any("sketch", "distinct", "sliding", { approximate: true }),
    any("prices", random.pick(AGGREGATES), random.pick(Object.keys(windows)), {
      entity: random.pick(["item", "item.level"]),
      from: { type: "attribute", entity: "item" },
      of: "values.price",
      type: "number",
    }),
    { name: "price", ...SERVED, entity: "item", attribute: "price" },
  ];
}

export const rounded = (value) =>
  typeof value === "number" ? Number((value + Math.PI * 1e-11).toFixed(8)) + 0 : value;
export const expectedFor = (oracle, features, entity, moment, missingList = null) =>
  Object.fromEntries(
    features.map((feature) => {
      const { value, age } = oracle(feature, entity, moment);
      return [feature.name, [rounded(value ?? (feature.aggregate === "list" ? missingList : null)), age]];
    }),
  );

/** Forces a checkpoint of every feature at `cut`. A build makes none for as little traffic as tests have. */
export const saveCheckpoints = ({ project }, cut) =>
  project.store.use("test", async (db) => {
    const reader = { ...openReader(db, await currentView(db), cut), sliceRows: 8 };
    for (const { source } of project.config.features) await checkpoint(reader, source, cut);
  });

/** Chooses by the event's id, so that all copies of an event get the same choice. */
const oneOf = ({ id }, choices) => choices[Number.parseInt(id, 10) % choices.length];

const delayed = ({ sent_at, received_at }, delay) => ({ sent_at: sent_at + delay, received_at: received_at + delay });

function forFeatures(event) {
  // Few levels, so that items share a group and move between groups.
  if (event.values?.level) return { ...event, values: { level: event.values.level % 2 } };
  // Outcomes with and without fields of their own that their impressions have too.
  if (event.type === "outcome")
    return { ...event, context: { surface: oneOf(event, ["search", "home", null, null, null]) } };
  // Many come after their impressions.
  if (event.type === "prediction") return { ...event, ...delayed(event, oneOf(event, [0, 1, 40 * MINUTE, 3 * HOUR])) };
  if (event.type === "impression") return { ...event, properties: { seconds: oneOf(event, [5, 45, null]) } };
  return event;
}

export const deliveriesOf = (random) => randomDeliveries(random).map(forFeatures);
