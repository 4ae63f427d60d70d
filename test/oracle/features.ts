import { byTime, predictionFor, sortOutCopies } from "./events.ts";

// A feature's value at one moment, from all events, with no thought for speed.

const ms = (duration = "0s") =>
  Number.parseInt(duration, 10) * { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }[duration.at(-1)];
const at = (event, field) => field.split(".").reduce((object, name) => object?.[name], event) ?? undefined;
const isKnown = (event, moment) => event.at < moment && event.received_at < moment && event.consent !== false;
const plain = (field) => field.replace(/^impression\./, "");
const fieldOf = (part) => (part.startsWith("item.") ? "item_id" : part.replace(/\b(user|item|session)$/, "$1_id"));

function passes(value, condition) {
  if (typeof condition !== "object") return value === condition;
  if ("not" in condition) return value !== condition.not;
  return typeof value === "number" && value >= condition.gte;
}

function latestAttribute(events, entity, key, name, moment) {
  return events
    .filter(
      (event) =>
        event.type === "attribute" && event.entity === entity && event.key === key && name in (event.values ?? {}),
    )
    .filter((event) => isKnown(event, moment))
    .sort(byTime)
    .at(-1);
}

/** `read` gives a field of the event or entity whose key is wanted. `stated` are the attributes that it has itself. */
function keyOf(feature, read, moment, events, stated = {}) {
  const parts = [feature.entity].flat().map((part) => {
    if (!part.startsWith("item.")) return read(fieldOf(part));
    const name = part.slice(5);
    const values = name in stated ? stated : latestAttribute(events, "item", read("item_id"), name, moment)?.values;
    return values?.[name] ?? undefined;
  });
  return parts.includes(undefined) ? undefined : JSON.stringify(parts.map(String));
}

/** A decayed event is forgotten after 48 to 96 half-lives. */
const eraOf = ({ half_life }, time) => Math.floor(time / (48 * ms(half_life)));

function windowStart({ window }, moment) {
  if (window === "all") return 0;
  if (window.fixed) return moment - (moment % ms(window.fixed));
  const length = ms(window.sliding);
  const step = window.step ? ms(window.step) : (["1d", "1h", "1m"].map(ms).find((unit) => length / unit >= 24) ?? 1000);
  return moment - length - ((moment - length) % step);
}

/** An impression with the prediction that a dataset would have joined once the impression and some prediction were known. */
function withPrediction(shown, moment, events) {
  const known = events.filter((event) => event.type === "prediction" && event.received_at < moment);
  const arrivals = known.filter((event) => predictionFor(shown, [event]).prediction).map((event) => event.received_at);
  const chosenAt = Math.max(shown.received_at, Math.min(...arrivals));
  const { prediction } = predictionFor(
    shown,
    known.filter((event) => event.received_at <= chosenAt),
  );
  const candidate = prediction?.candidates.find(({ item_id }) => item_id === shown.item_id);
  return {
    ...shown,
    model_version: shown.model_version ?? prediction?.model_version,
    score: shown.score ?? candidate?.score,
    propensity: shown.propensity ?? candidate?.propensity,
    experiments: { ...prediction?.experiments, ...shown.experiments },
    inputs: { ...prediction?.inputs, ...candidate?.inputs, ...shown.inputs },
  };
}

/** Reads an event's fields as the feature sees them. Undefined while an impression that it needs is not known. */
function readerOf(feature, event, moment, events) {
  if (event.type === "attribute") return (field) => (field === `${event.entity}_id` ? event.key : at(event, field));
  if (event.type === "impression") return (field) => at(withPrediction(event, moment, events), plain(field));
  const isInherited = (field) =>
    event.impression_id !== undefined && !["value", "action"].includes(field) && at(event, field) === undefined;
  const needed = [...[feature.entity].flat().map(fieldOf), feature.of ?? [], Object.keys(feature.from.where ?? {})];
  const shown = events.find(
    (other) => other.type === "impression" && other.id === event.impression_id && isKnown(other, moment),
  );
  if (!shown && needed.flat().some(isInherited)) return undefined;
  return (field) => (isInherited(field) ? at(withPrediction(shown, moment, events), plain(field)) : at(event, field));
}

/** The first moment at which an event and the impression that it names, if any, are both known. */
function firstKnown(event, events) {
  const shown = events.find((other) => other.type === "impression" && other.id === event.impression_id);
  return Math.max(event.received_at, shown?.received_at ?? 0) + 1;
}

/**
 * Every row of every load of an item snapshot as an event, and one that clears each key which a load has lost. A load has
 * `asOf`, `knownAt`, and `rows` from key to values.
 */
function postedInPlaceOf(loads) {
  return loads
    .toSorted((a, b) => a.knownAt - b.knownAt)
    .flatMap(({ asOf, knownAt, rows }, index, ordered) => {
      const before = ordered[index - 1]?.rows ?? {};
      return Object.keys({ ...before, ...rows }).map((key) => ({
        ...{ type: "attribute", id: `$${key}`, at: asOf, received_at: knownAt, entity: "item", key },
        values: rows[key] ?? Object.fromEntries(Object.keys(before[key]).map((name) => [name, null])),
        isRemoval: !rows[key],
      }));
    });
}

/** What an example's features are looked up by: its impression's fields, and its prediction's where it has none. */
export function entityOf(shown, events) {
  const { prediction } = predictionFor(shown, events);
  return withPrediction(shown, Infinity, prediction ? [prediction] : []);
}

export function featureOracle(deliveries, loads = []) {
  const events = [...sortOutCopies(deliveries).events, ...postedInPlaceOf(loads)];
  return (feature, entity, now) => {
    const moment = now - ms(feature.delay);
    if (feature.attribute) {
      const latest = latestAttribute(events, feature.entity, entity[`${feature.entity}_id`], feature.attribute, moment);
      const value = latest?.values[feature.attribute] ?? null;
      return { value, age: value === null ? null : now - latest.at };
    }
    const key = keyOf(feature, (field) => at(entity, plain(field)), now, events);
    if (key === undefined) return { value: null, age: null };
    const { type, where = {}, ...kind } = feature.from;
    const needsNumber = ["sum", "max", "min", "avg"].includes(feature.aggregate);
    const isUsable = (value) => typeof value === "number" && Math.abs(value) <= 1e20;
    const eligible = events
      .filter((event) => event.type === type && !event.isRemoval && isKnown(event, moment))
      .filter((event) => Object.entries(kind).every(([field, value]) => event[field] === value))
      .filter((event) => event.at >= windowStart(feature, moment))
      .filter((event) => !feature.half_life || eraOf(feature, event.at) >= eraOf(feature, moment) - 1);
    const counting = (momentOf) =>
      eligible
        .map((event) => ({ ...event, read: readerOf(feature, event, momentOf(event), events) }))
        .filter(({ read }) => read && Object.entries(where).every(([field, test]) => passes(read(field), test)))
        .filter((event) => keyOf(feature, event.read, event.at, events, event.values) === key)
        .filter(
          ({ read }) => !feature.of || (needsNumber ? isUsable(read(feature.of)) : read(feature.of) !== undefined),
        )
        .sort(byTime);
    // An event can count at first, and be ruled out by a prediction that comes later. Only sums take it back.
    const [present, atFirst] = [
      counting(() => moment),
      counting((event) => Math.min(moment, firstKnown(event, events))),
    ];
    const ever = [...present, ...atFirst.filter(({ id }) => !present.some((other) => other.id === id))].sort(byTime);
    const counted = ["count", "sum", "avg"].includes(feature.aggregate) ? present : ever;
    const values = counted.map(({ read }) => (feature.of ? read(feature.of) : 1));
    const weighed = (amounts) =>
      amounts.reduce(
        (sum, amount, index) =>
          sum + amount * (feature.half_life ? 0.5 ** ((moment - counted[index].at) / ms(feature.half_life)) : 1),
        0,
      );
    const orNull = (value) => (counted.length ? value : null);
    const value = {
      count: () => weighed(values.map(() => 1)),
      sum: () => weighed(values),
      avg: () => orNull(weighed(values) / values.length),
      max: () => orNull(Math.max(...values)),
      min: () => orNull(Math.min(...values)),
      distinct: () => new Set(values).size,
      last: () => orNull(values.at(-1)),
      list: () => values.reverse().slice(0, feature.limit ?? 20),
    }[feature.aggregate]();
    return { value, age: value !== null && ever.length ? now - ever.at(-1).at : null };
  };
}
