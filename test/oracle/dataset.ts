import { createHash } from "node:crypto";
import { byTime, momentOf, predictionFor, sortOutCopies } from "./events.ts";

// Every rule of a dataset, one impression at a time, with no thought for speed.

const ms = (duration) => Number.parseInt(duration, 10) * { m: 60_000, h: 3_600_000, d: 86_400_000 }[duration.at(-1)];

const objectText = (object) => (Object.keys(object).length ? JSON.stringify(object, Object.keys(object).sort()) : null);

function holds(where = {}, event = {}) {
  return Object.entries(where).every(([field, rule]) => {
    const value = field.split(".").reduce((object, name) => object?.[name], event);
    if (typeof rule !== "object") return value === rule;
    if ("exists" in rule) return (value !== undefined) === rule.exists;
    if ("not" in rule) return value !== rule.not;
    if ("in" in rule) return rule.in.includes(value);
    return typeof value === "number" && ("lt" in rule ? value < rule.lt : value >= rule.gte);
  });
}

function attributeAt(moment, feature, shown, events) {
  const known = events
    .filter((event) => event.type === "attribute" && event.entity === feature.entity)
    .filter((event) => event.key === shown[`${feature.entity}_id`] && feature.attribute in (event.values ?? {}))
    .filter((event) => event.at < moment && event.received_at < moment)
    .sort(byTime)
    .at(-1);
  const value = known?.values[feature.attribute] ?? null;
  const age = value === null ? null : moment - known.at;
  const stale = age > ms(feature.freshness.target);
  const { fallback } = feature.freshness;
  return {
    [feature.name]: stale && fallback !== "keep" ? (fallback.constant ?? null) : value,
    [`${feature.name}_age_ms`]: age,
    [`${feature.name}_stale`]: stale,
  };
}

function labelValue(rule, outcomes) {
  const values = outcomes.flatMap((acted) => acted.value ?? []);
  if (rule === "count") return outcomes.length || null;
  if (values.length === 0) return null;
  const sum = values.reduce((a, b) => a + b);
  return { sum, max: Math.max(...values), min: Math.min(...values), first: values[0], last: values.at(-1) }[rule];
}

const isLogged = ({ type }) => type === "impression" || type === "outcome";

const timesOf = (deliveries) => deliveries.filter(isLogged).map((delivery) => sortOutCopies([delivery]).events[0].at);

/** The first and the last time that an import covers. */
function periodOf({ deliveries, ends_at }) {
  const times = timesOf(deliveries);
  return { start: Math.min(...times), end: times.length && ends_at ? Date.parse(ends_at) : Math.max(...times) };
}

/** The parts of an import's period that lie between its holes. */
function stretchesOf(imported) {
  const times = timesOf(imported.deliveries).sort((a, b) => a - b);
  const days = new Set(times.map((time) => Math.floor(time / ms("1d"))));
  const longestPause = ms(times.length >= 100 * days.size ? "2d" : "30d");
  const starts = times.filter((time, index) => index === 0 || time - times[index - 1] > longestPause);
  const { end } = periodOf(imported);
  return starts.map((start, index) => ({
    start,
    end: Math.min(end, times.findLast((time) => time < starts[index + 1]) ?? end),
  }));
}

/** How far the log of an imported impression reaches. Each live event is a log of one instant. */
function logEndOf(shown, imports, events) {
  const live = events.filter((event) => isLogged(event) && event.open_ended === undefined);
  const logs = [...imports.flatMap(stretchesOf), ...live.map(({ at }) => ({ start: at, end: at }))];
  const own = imports.filter(({ deliveries }) =>
    deliveries.some(({ type, id }) => type === shown.type && id === shown.id),
  );
  let end = Math.max(...own.map((one) => periodOf(one).end));
  for (;;) {
    const next = logs.find((log) => log.start <= end + ms("1d") && log.end > end);
    if (!next) return end;
    end = next.end;
  }
}

/** An imported delivery has `open_ended`, true or false, and is in one of `imports`: `{ deliveries, ends_at }`. */
export function expectedDataset(deliveries, config, asOf, imports = []) {
  const [dataset] = config.datasets;
  const events = sortOutCopies(deliveries).events.filter((event) => event.received_at <= asOf);
  const impressions = events.filter((event) => event.type === "impression").sort(byTime);
  const outcomes = events.filter((event) => event.type === "outcome").sort(byTime);
  const sessionMax = ms(config.session_max);
  const lengthOf = (label) => (label.window === "session" ? sessionMax : ms(label.window));
  const isVisible = (shown) => !(shown.visible_fraction < 0.5) && !(shown.visible_ms < 1000);

  function hasGap(shown, acted) {
    const own = shown.user_id ? impressions.filter((other) => other.user_id === shown.user_id) : [shown];
    const isActors = (event) =>
      (shown.user_id && event.user_id === shown.user_id) ||
      (event.consent !== false &&
        !(event.user_id && shown.user_id) &&
        own.some(
          (other) => other.id === event.impression_id && event.at >= other.at && event.at <= other.at + sessionMax,
        ));
    const between = [...own, ...outcomes.filter(isActors)]
      .map(({ at }) => at)
      .filter((at) => at > shown.at && at < acted.at);
    const times = [shown.at, ...between.sort((a, b) => a - b), acted.at];
    return times.some((at, index) => at - times[index - 1] > ms(config.session_gap));
  }

  function isInWindow(label, shown, acted) {
    if (acted.at < shown.at - 86_400_000 || acted.at > shown.at + lengthOf(label)) return false;
    if (label.window !== "session") return true;
    return shown.session_id && acted.session_id ? shown.session_id === acted.session_id : !hasGap(shown, acted);
  }

  function belongsTo(label, shown, acted) {
    if (acted.action !== label.action || !holds(label.where, acted)) return false;
    if (acted.impression_id) return acted.impression_id === shown.id && isInWindow(label, shown, acted);
    if (label.attribution !== "last_touch" || !acted.user_id) return false;
    const touched = (other) => other.user_id === acted.user_id && other.item_id === acted.item_id && isVisible(other);
    return (
      shown ===
      impressions.findLast((other) => touched(other) && other.at <= acted.at && isInWindow(label, other, acted))
    );
  }

  /** The impression with what its prediction fills in. */
  function joined(shown) {
    const { prediction } = predictionFor(shown, events);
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

  function reasonToWait(shown) {
    const labels = Object.values(dataset.labels);
    const isExcluded = ({ from, to, where }) =>
      !(shown.at < Date.parse(from)) && !(shown.at >= Date.parse(to)) && holds(where, joined(shown));
    if (shown.consent === false) return "no_consent";
    if (!holds(dataset.where, joined(shown))) return "where";
    if (dataset.exclude?.some(isExcluded)) return "excluded";
    if (!isVisible(shown)) return "not_visible";
    if (labels.some((label) => Math.max(shown.at + lengthOf(label), shown.received_at) + ms(label.grace) > asOf))
      return "immature";
    const isCut = (label) => logEndOf(shown, imports, events) < shown.at + lengthOf(label);
    if (shown.open_ended && labels.some(isCut)) return "log_cut_short";
    return outcomes.some((acted) => acted.impression_id === shown.id && acted.consent === false)
      ? "no_consent"
      : undefined;
  }

  function exampleOf(shown) {
    const { model_version = null, score = null, propensity = null, experiments, inputs: all } = joined(shown);
    const moment = momentOf(shown, events, sessionMax);
    const { prior = null, ...inputs } = all;
    const example = {
      impression_id: shown.id,
      user_id: shown.user_id ?? null,
      item_id: shown.item_id,
      shown_at: new Date(shown.at).toISOString(),
      model_version,
      score,
      propensity,
      experiments: objectText(experiments),
      input_prior: prior,
      inputs: objectText(inputs),
    };
    for (const [name, label] of Object.entries(dataset.labels)) {
      const matching = outcomes.filter((acted) => belongsTo(label, shown, acted));
      example[name] = matching.length ? 1 : 0;
      example[`${name}_value`] = labelValue(label.value ?? "sum", matching);
      example[`${name}_delay_ms`] = matching.length ? Math.max(0, matching[0].at - shown.at) : null;
    }
    return Object.assign(example, ...config.features.map((feature) => attributeAt(moment, feature, shown, events)));
  }

  const leftOut = {
    no_consent: 0,
    where: 0,
    excluded: 0,
    not_visible: 0,
    expired: 0,
    immature: 0,
    log_cut_short: 0,
    sampled: 0,
  };
  const examples = [];
  const labelled = [];
  const share = dataset.keep_negatives ?? 1;
  for (const shown of impressions) {
    const reason = reasonToWait(shown);
    if (reason) {
      leftOut[reason]++;
      continue;
    }
    const example = exampleOf(shown);
    labelled.push(example);
    const draw = createHash("md5").update(shown.id).digest().readUIntBE(0, 6) / 2 ** 48;
    if (Object.keys(dataset.labels).some((name) => example[name])) examples.push({ ...example, weight: 1 });
    else if (draw < share) examples.push({ ...example, weight: 1 / share });
    else leftOut.sampled++;
  }
  return { examples, labelled, leftOut };
}
