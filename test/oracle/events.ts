// The rules of the door, by brute force. A delivery is an event as it was sent, with its `received_at`.

export const byTime = (a, b) =>
  a.at - b.at || a.received_at - b.received_at || Buffer.compare(Buffer.from(a.id), Buffer.from(b.id));

const PLACEHOLDERS = [
  "nan",
  "none",
  "null",
  "undefined",
  "<na>",
  "[object object]",
  "\\n",
  "00000000-0000-0000-0000-000000000000",
];

function asStored({ sent_at, ...event }) {
  for (const field of ["user_id", "session_id", "request_id", "impression_id"]) {
    if (PLACEHOLDERS.includes(event[field]?.toLowerCase?.())) event[field] = undefined;
  }
  const behind = sent_at === undefined ? 0 : event.received_at - sent_at;
  const at = Math.min(event.time + (Math.abs(behind) > 120_000 ? behind : 0), event.received_at);
  if (event.consent !== false) return { ...event, at };
  const { user_id, session_id, properties, inputs, inputs_ref, values, ...rest } = event;
  return {
    ...rest,
    at,
    ...(event.candidates && { candidates: event.candidates.map(({ inputs, ...candidate }) => candidate) }),
  };
}

/** The first-received copy of each event, and each further copy with the one that beat it. */
export function sortOutCopies(deliveries) {
  const events = [];
  const copies = [];
  for (const delivery of deliveries.map(asStored).sort((a, b) => a.received_at - b.received_at)) {
    const winner = events.find((event) => event.type === delivery.type && event.id === delivery.id);
    if (winner) copies.push({ copy: delivery, winner });
    else events.push(delivery);
  }
  return { events, copies };
}

/** When an impression's features are read. */
export function momentOf(shown, events, sessionMax = 12 * 3_600_000) {
  const { prediction } = predictionFor(shown, events);
  const isSibling = (other) =>
    other.type === "impression" &&
    shown.request_id !== undefined &&
    other.request_id === shown.request_id &&
    other.user_id === shown.user_id &&
    other.at >= shown.at - sessionMax;
  const named = events.filter((event) => event.type === "outcome" && event.impression_id === shown.id);
  return Math.min(...[shown, ...named, ...(prediction ? [prediction] : events.filter(isSibling))].map(({ at }) => at));
}

export function predictionFor(shown, events) {
  const fitting = events
    .filter((event) => event.type === "prediction" && !event.shadow && event.request_id === shown.request_id)
    .filter((event) => event.candidates.some((candidate) => candidate.item_id === shown.item_id))
    .filter((event) => [undefined, event.model_version].includes(shown.model_version) && event.at <= shown.at + 120_000)
    .sort(byTime);
  const models = new Set(fitting.map((event) => event.model_version)).size;
  return {
    models,
    prediction: models === 1 ? (fitting.findLast((event) => event.at <= shown.at) ?? fitting[0]) : undefined,
  };
}
