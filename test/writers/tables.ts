import { DAY, MINUTE, on } from "../support/events.ts";

// Random tables, each with a mapping and the events that a row stands for. Nothing here comes from the product.
// `mappingFor`, `hasLostId` and `eventsOf` take what losses.ts says of the file.
//
// A column's type is a name, `[type]` for a list, or an object for a struct. An "instant" is a time with a zone, and a
// "local" time is one in ZONE without it. Rows hold what JSON cannot as text: times, long integers and "nan".

export const ZONE = "Asia/Tokyo";
export const ZONE_OFFSET = 9 * 60 * MINUTE;
const ROWS = 60;

const TEXT_IDS = ["007", "7", "12e45", "0x1F", "1.10", "A-1", "a b", "NA", "00", "9007199254740993", "é,1", "it's"];
const WORDS = [
  ...["NA", "None", "N/A", "-", "no", "plain", "naïve 日本 🙂", "a, b", "a; b", "tab\there", "x=1", "k: v", "#1"],
  ...['55" TV', '"quoted"', "it's", `'a' "b"`, "C:\\dir\\", "\\n", '\\"', "a/b", "two\nlines", "two\r\nlines"],
  ...["[draft] x", "a]", "{x", "(new)", "f(x)", "wait...", "a\u200bb", "a\bb\fc"],
];
/** Text that is spelt like a value of another type. */
const LOOKALIKES = ["42", "2.10", "1e5", "true", "[1]"];

function drawsOf(random) {
  const long = () => `${random.between(1, 8)}${random.between(1e8, 1e9 - 1)}${random.between(1e8, 1e9 - 1)}`;
  return {
    long,
    orNull: (value, chance = 0.2) => (random.chance(chance) ? null : value),
    int: () =>
      random.pick([
        0,
        1,
        100_000,
        1_000_000_001,
        1_200_000_000_000_000,
        random.between(2, 999),
        random.between(1e6, 1e12),
      ]),
    // pandas rounds floats in JSON to ten decimals, which leaves no trace. These have fewer.
    float: () =>
      random.pick(["nan", 0, 1, 30_000, 1.25, 1.125, 0.00001, 1e-7, -2.5, 1e14, random.between(1, 99_999) / 1000]),
    time: () =>
      new Date(
        on("00:00") + random.pick([random.between(0, DAY), random.between(0, 1440) * MINUTE, DAY, DAY - ZONE_OFFSET]),
      ).toISOString(),
    listOf: (draw, length = random.pick([0, 1, 1, 2, 3, 12])) => Array.from({ length }, draw),
  };
}

const later = (time, ms) => new Date(Date.parse(time) + ms).toISOString();
const idOf = (value) => (value === null ? null : String(value));
const numberOf = (value) => (value === "nan" ? null : value);
const outcome = (action, fields = {}) => ({ action, ...fields });

const sessionOf = (row) => row.session ?? row.page?.layout ?? null;

/** An impression in each row, with its outcomes as flags, and columns that the mapping does not name. */
export function flatTable(random) {
  const { long, orNull, int, float, time, listOf } = drawsOf(random);
  const word = () => random.pick(WORDS);
  const rows = listOf((_, row) => {
    const shown_at = time();
    return {
      row,
      user: orNull(int()),
      session: orNull(random.chance(0.1) ? long() : int()),
      trace: long(),
      item: random.pick(TEXT_IDS),
      shown_at,
      clicked_at: orNull(later(shown_at, random.between(0, MINUTE)), 0.6),
      liked: orNull(random.chance(0.5)),
      shared: orNull(random.between(0, 1)),
      dwell: orNull(float()),
      chance: orNull(random.pick([0.1, 0.25, 0.7, 1])),
      title: orNull(random.pick([...WORDS, ...LOOKALIKES])),
      page: orNull({
        slot: orNull(random.between(0, 20)),
        name: orNull(word()),
        saved: orNull(random.chance(0.5)),
        layout: orNull(random.chance(0.3) ? long() : int()),
      }),
      // Unmapped. CSV does not say whether 42 is text, so these have no LOOKALIKES: a mapping would need `types`. Nor
      // does CSV or JSON say what is a time, so an unmapped one keeps the writer's spelling, and there is none here.
      note: orNull(word()),
      code: orNull(random.pick(["007", "12e45", "A-1", "+49"])),
      stock: orNull(int()),
      ratio: orNull(float()),
      fresh: orNull(random.chance(0.5)),
      tags: listOf(word),
      sizes: listOf(() => random.between(-5, 5000)),
      weights: listOf(() => random.pick(["nan", 0.5, 2, -1.25, 0.00001])),
      seller: { rank: random.between(1, 9), city: word() },
    };
  }, ROWS);
  const when = (action, condition, columns = {}) => ({
    type: "outcome",
    when: condition,
    columns: { time: "shown_at", ...columns },
    constants: { action },
  });
  return {
    name: "flat",
    rows,
    types: {
      ...{ row: "int", user: "int", session: "int", trace: "int", item: "text" },
      ...{ shown_at: "instant", clicked_at: "local", liked: "flag", shared: "int", dwell: "float", chance: "float32" },
      ...{ title: "text", page: { slot: "int", name: "text", saved: "flag", layout: "int" } },
      ...{ note: "text", code: "text", stock: "int", ratio: "float", fresh: "flag" },
      ...{ tags: ["text"], sizes: ["int"], weights: ["float"], seller: { rank: "int", city: "text" } },
    },
    hasLostId: (row, { roundsColumn, roundsMember }) =>
      row.session === null ? roundsMember(sessionOf(row)) : roundsColumn(row.session),
    mappingFor: () => ({
      types: { title: "text" },
      events: [
        {
          type: "impression",
          columns: {
            ...{
              request_id: "row",
              user_id: "user",
              session_id: ["session", "page.layout"],
              model_version: "trace",
              item_id: "item",
            },
            ...{ time: "shown_at", position: "page.slot", propensity: "chance" },
            ...{ "properties.title": "title", "properties.page": "page.name" },
          },
          properties: "rest",
        },
        when("click", { clicked_at: { exists: true } }, { time: "clicked_at" }),
        when("like", { liked: true }),
        when("share", "shared"),
        when("save", "page.saved"),
        when("read", { dwell: { gte: 1.125 } }, { value: "dwell" }),
      ],
    }),
    eventsOf: (row, { localTime, float32, nestedText, restStruct }) => [
      {
        user_id: idOf(row.user),
        session_id: idOf(sessionOf(row)),
        model_version: row.trace,
        item_id: row.item,
        time: Date.parse(row.shown_at),
        position: row.page?.slot,
        propensity: row.chance && float32(row.chance),
        properties: {
          ...{ title: row.title, page: nestedText(row.page?.name), note: row.note, code: row.code, stock: row.stock },
          ...{ ratio: numberOf(row.ratio), fresh: row.fresh, tags: row.tags.map(nestedText), sizes: row.sizes },
          weights: row.weights.map(numberOf),
          ...restStruct("seller", { rank: row.seller.rank, city: nestedText(row.seller.city) }),
        },
        outcomes: [
          row.clicked_at && outcome("click", { time: localTime(row.clicked_at) }),
          row.liked && outcome("like"),
          row.dwell >= 1.125 && outcome("read", { value: row.dwell }),
          row.page?.saved && outcome("save"),
          row.shared && outcome("share"),
        ],
      },
    ],
  };
}

/** A request in each row, with parallel lists for its impressions, a list of clicked ids and a list of orders. */
export function listTable(random) {
  const { long, orNull, int, float, time, listOf } = drawsOf(random);
  const rows = listOf((_, row) => {
    const items = [...new Set(listOf(() => random.pick(TEXT_IDS)))];
    const beside = (draw) => listOf(draw, items.length);
    const start = time();
    return {
      row,
      items,
      shops: beside(() =>
        random.chance(0.02) ? long() : orNull(random.chance(0.9) ? random.between(0, 999_999) : int(), 0.1),
      ),
      times: beside((_, index) => later(start, index * 1500)),
      scores: beside(() => orNull(float(), 0.1)),
      labels: beside(() => orNull(random.pick(WORDS), 0.1)),
      liked: beside(() => orNull(random.chance(0.5), 0.1)),
      ended_at: later(start, MINUTE),
      clicked: orNull(items.filter(() => random.chance(0.4))),
      orders: orNull(items.filter(() => random.chance(0.3)).map((sku) => ({ sku, price: orNull(float()) }))),
    };
  }, ROWS);
  const each = ["items", "shops", "times", "scores", "labels", "liked"];
  const shown = { time: "$value.times", item_id: "$value.items" };
  return {
    name: "lists",
    rows,
    types: {
      ...{ row: "int", items: ["text"], shops: ["int"], times: ["local"], scores: ["float"], labels: ["text"] },
      ...{ liked: ["flag"], ended_at: "local", clicked: ["text"], orders: [{ sku: "text", price: "float" }] },
    },
    hasLostId: (row, { roundsElement }) => row.shops.some(roundsElement),
    mappingFor: ({ memberInList }) => ({
      events: [
        {
          type: "impression",
          each,
          columns: {
            ...{ ...shown, request_id: "row", position: "$index", session_id: "$value.shops" },
            ...{ "properties.score": "$value.scores", "properties.label": "$value.labels" },
          },
        },
        { type: "outcome", each, when: "$value.liked", columns: shown, constants: { action: "like" } },
        {
          type: "outcome",
          each: "clicked",
          columns: { time: "ended_at", item_id: "$value" },
          constants: { action: "click" },
        },
        {
          type: "outcome",
          each: "orders",
          columns: { time: "ended_at", item_id: memberInList("sku", 0), value: memberInList("price", 1) },
          constants: { action: "order" },
        },
      ],
    }),
    eventsOf: (row, { localTime, nestedText }) =>
      row.items.map((item, index) => {
        const [time, order] = [localTime(row.ended_at), row.orders?.find(({ sku }) => sku === item)];
        return {
          item_id: item,
          session_id: idOf(row.shops[index]),
          time: localTime(row.times[index]),
          position: index,
          properties: { score: numberOf(row.scores[index]), label: nestedText(row.labels[index]) },
          outcomes: [
            row.clicked?.includes(item) && outcome("click", { time }),
            row.liked[index] && outcome("like"),
            order && outcome("order", { time, value: numberOf(order.price) }),
          ],
        };
      }),
  };
}
