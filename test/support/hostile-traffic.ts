import { HOUR, impression, MINUTE, outcome } from "./events.ts";

const SCALE = Number(process.env.HOSTILE_SCALE ?? 1);
const YEAR_2000 = Date.UTC(2000, 0, 1);

const ODD_TEXTS = [
  ...["'", '"', "\\", "`", "\0", "\n", "\u001f", "\u2028", "%s", "{x:String}", "'); DROP TABLE events; --", "=1+1"],
  ...["__proto__", "constructor", "toString", "(other)", "cursor", "import", " ", "a.b", "[]", "😀".repeat(64)],
  ...["undefined", "null", "NaN", "inf", "-0", "1e999", "x".repeat(128)],
];
const ODD_NUMBERS = [0, -1, 5e-324, 0.1, 2 ** 53, -(2 ** 63), 2 ** 64, 9.9e19, -9.9e19, 1e100, -1e100, 1e308];

const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const objectOf = (length, name, value = (index) => index) =>
  Object.fromEntries(many(length, (index) => [name(index), value(index)]));
const nested = (levels, name) => (levels ? { [name]: nested(levels - 1, name) } : 1);

/**
 * What a holder of the public key could send, by kind. They know the items, the actions and the ids in `known`, but
 * not the id of another person or of that person's impressions. Events are made on demand, since some are large.
 */
export function hostileBursts(random, now, known) {
  const oddText = () => random.pick(ODD_TEXTS);
  const oddValue = () => random.pick([oddText(), random.pick(ODD_NUMBERS), null, true, [], [[1], "a"], { a: {} }]);
  const recently = () => now - random.between(0, 30 * MINUTE);
  const any = (fields) => {
    const shared = { user_id: `eve-${random.between(0, 3)}`, item_id: random.pick(known.items), ...fields };
    return random.chance(0.5)
      ? impression(random.uuid(), recently(), shared)
      : outcome(random.uuid(), recently(), { action: random.pick(known.actions), value: 1, ...shared });
  };
  const hot = { user_id: "eve-hot", session_id: "eve-hot", item_id: known.items[0] };
  const hotId = random.uuid();

  const bursts = {
    "long texts": [12, () => any({ properties: { tag: random.uuid().repeat(random.between(2000, 25_000)) } })],
    "long lists": [4, () => any({ properties: { tag: many(200_000, () => 1), seconds: many(50_000, () => []) } })],
    "many names": [20, () => any({ properties: objectOf(10_000, (index) => `${random.between(0, 1e9)}-${index}`) })],
    "long names over many members": [
      8,
      () => {
        const name = (index) => `${index}${random.uuid()}`.padEnd(random.pick([128, 256]), "n");
        return any({ properties: objectOf(6, name, () => objectOf(10_000, String)) });
      },
    ],
    "names past the limit": [2, () => any({ properties: { ["n".repeat(100_000)]: objectOf(20_000, String) } })],
    "deep nesting": [50, () => any({ properties: nested(random.between(25, 35), oddText()) })],
    "a new value everywhere": [
      4000,
      () => {
        const id = random.uuid();
        const context = { app_version: id, platform: id, surface: id, locale: id, region: id };
        const shared = { user_id: id, session_id: id, item_id: id, context, properties: { [id]: 1, tag: id } };
        return random.chance(0.5)
          ? outcome(id, recently(), { ...shared, action: id, impression_id: id })
          : impression(id, recently(), { ...shared, model_version: id, experiments: { [id]: id } });
      },
    ],
    "odd texts and numbers": [
      1000,
      () => {
        const shared = {
          user_id: oddText(),
          session_id: oddText(),
          item_id: oddText(),
          context: { app_version: oddText(), platform: oddText(), surface: oddText() },
          properties: { [oddText()]: oddValue(), tag: oddValue(), seconds: oddValue() },
        };
        const [action, value] = [random.pick([...known.actions, oddText()]), random.pick([1e15, -1e15, 5e-324, 1e308])];
        return random.chance(0.5)
          ? outcome(random.uuid(), recently(), { ...shared, action, value, impression_id: oddText() })
          : impression(random.pick([random.uuid(), oddText()]), recently(), {
              ...shared,
              position: random.pick([0, 2 ** 31 - 1]),
              request_id: oddText(),
              model_version: oddText(),
              score: random.pick(ODD_NUMBERS),
              propensity: random.pick([5e-324, 1]),
              visible_ms: random.pick([null, 1000, 1e100]),
              inputs: { age: oddValue() },
              experiments: { [oddText()]: oddText() },
            });
      },
    ],
    "every hour since 2000": [1500, () => any({ time: random.between(YEAR_2000, now + 47 * HOUR) })],
    "wrong clocks": [
      100,
      () => {
        const time = random.between(YEAR_2000, Date.UTC(2099, 0, 1));
        return any({ time, clock_offset_ms: recently() - time });
      },
    ],
    "one user, session, request and item": [
      4000,
      () =>
        random.chance(0.5)
          ? impression(random.uuid(), recently(), { ...hot, request_id: "eve-hot" })
          : outcome(random.uuid(), recently(), { ...hot, action: random.pick(known.actions), value: 1e15 }),
    ],
    "one id": [
      2000,
      () =>
        random.chance(0.5)
          ? impression(hotId, recently(), { ...hot, position: random.between(0, 1000) })
          : outcome(random.uuid(), recently(), { impression_id: hotId, value: 1e15 }),
    ],
    "other people's sessions and requests": [
      200,
      () => {
        const event = any({ session_id: random.pick(known.sessions) });
        return event.type === "impression" ? { ...event, request_id: random.pick(known.requests) } : event;
      },
    ],
    "tiny and faulty": [3000, () => random.pick([{}, 1, { type: "outcome" }, { id: oddText(), [oddText()]: 1 }])],
  };
  const only = process.env.HOSTILE_ONLY;
  return Object.entries(bursts).flatMap(([name, [size, make]]) =>
    only && !name.includes(only) ? [] : { name, size: size * SCALE, make },
  );
}
