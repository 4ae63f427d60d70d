import { byTime, sortOutCopies } from "./events.ts";

// A feature's value at one moment, from all events, with no thought for speed.

const ms = (duration = "0s") =>
  Number.parseInt(duration, 10) * { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }[duration.at(-1)];
const at = (event, field) => field.split(".").reduce((object, name) => object?.[name], event) ?? undefined;
const isKnown = (event, moment) => event.at < moment && event.received_at < moment && event.consent !== false;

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

function keyOf(feature, holder, moment, events) {
  const parts = [feature.entity].flat().map((part) => {
    if (part === "user" || part === "item") return holder[`${part}_id`];
    if (!part.startsWith("item.")) return at(holder, part);
    return latestAttribute(events, "item", holder.item_id, part.slice(5), moment)?.values[part.slice(5)] ?? undefined;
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

/** The event with the user and item that the feature needs, or undefined while its impression is not known. */
function completed(feature, event, moment, events) {
  const needs = [feature.entity, feature.of].flat().join();
  const wanted = ["user", "item"].filter((name) => needs.includes(name) && event[`${name}_id`] === undefined);
  if (event.type !== "outcome" || wanted.length === 0 || event.impression_id === undefined) return event;
  const shown = events.find(
    (other) => other.type === "impression" && other.id === event.impression_id && isKnown(other, moment),
  );
  return shown && { ...event, user_id: event.user_id ?? shown.user_id, item_id: event.item_id ?? shown.item_id };
}

export function featureOracle(deliveries) {
  const { events } = sortOutCopies(deliveries);
  return (feature, entity, now) => {
    const moment = now - ms(feature.delay);
    if (feature.attribute) {
      const latest = latestAttribute(events, feature.entity, entity[`${feature.entity}_id`], feature.attribute, moment);
      const value = latest?.values[feature.attribute] ?? null;
      return { value, age: value === null ? null : now - latest.at };
    }
    const key = keyOf(feature, entity, now, events);
    if (key === undefined) return { value: null, age: null };
    const { type, action, where = {} } = feature.from;
    const needsNumber = ["sum", "max", "min", "avg"].includes(feature.aggregate);
    const counted = events
      .filter((event) => event.type === type && (!action || event.action === action) && isKnown(event, moment))
      .filter((event) => event.at >= windowStart(feature, moment))
      .filter((event) => !feature.half_life || eraOf(feature, event.at) >= eraOf(feature, moment) - 1)
      .filter((event) =>
        Object.entries(where).every(
          ([field, { gte }]) => typeof at(event, field) === "number" && at(event, field) >= gte,
        ),
      )
      .flatMap((event) => completed(feature, event, moment, events) ?? [])
      .filter((event) => keyOf(feature, event, event.at, events) === key)
      .filter(
        (event) =>
          !feature.of ||
          (needsNumber ? typeof at(event, feature.of) === "number" : at(event, feature.of) !== undefined),
      )
      .sort(byTime);
    const values = counted.map((event) => (feature.of ? at(event, feature.of) : 1));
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
    return { value, age: orNull(now - counted.at(-1)?.at) };
  };
}
