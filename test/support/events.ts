export const SECOND = 1000;
export const MINUTE = 60_000;
export const HOUR = 3_600_000;
export const DAY = 86_400_000;

/** A time of day on 1 March 2026, such as `10:00` or `10:00:05.001`. */
export const on = (clock) => Date.parse(`2026-03-01T${clock}Z`);
export const LATER = Date.parse("2026-03-20T00:00:00Z");

export const impression = (id, time, fields = {}) => ({
  type: "impression",
  id,
  time,
  item_id: "book",
  position: 0,
  ...fields,
});
export const outcome = (id, time, fields = {}) => ({ type: "outcome", id, time, action: "click", ...fields });
export const click = (impressionId, time, fields = {}) =>
  outcome(`click-${impressionId}`, time, { impression_id: impressionId, ...fields });
export const prediction = (id, time, candidates, fields = {}) => ({
  type: "prediction",
  id,
  time,
  request_id: "r1",
  model_version: "m1",
  candidates,
  ...fields,
});
export const price = (id, time, value, fields = {}) => ({
  type: "attribute",
  id,
  time,
  entity: "item",
  key: "book",
  values: { price: value },
  ...fields,
});
export const by = (user, session = undefined) => ({ user_id: user, session_id: session, consent: true });

export const CLICKED = { action: "click", window: "1h", grace: "1d" };
export const PRICE = {
  name: "item_price",
  owner: "catalog",
  entity: "item",
  attribute: "price",
  refresh: "15m",
  freshness: { target: "1d", fallback: "drop" },
};

/** A configuration with one dataset, `feed@1`. */
export const feed = (dataset = {}, settings = {}) => ({
  features: [PRICE],
  datasets: [{ name: "feed", version: 1, owner: "ranking", labels: { clicked: CLICKED }, ...dataset }],
  ...settings,
});

export const column = (examples, name) =>
  Object.fromEntries(examples.map((example) => [example.impression_id, example[name]]));
