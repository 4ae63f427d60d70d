import { once } from "node:events";
import { UserError } from "../../user-error.ts";
import { type Cursor, type Found, LINGER, type OnlineStore } from "./store.ts";

// Under one prefix for each store: `<table>` holds the cursor, `<table>:<generation>:e:<key>` an entry, and
// `<table>:<generation>:m:<key>` a sorted set of members by expiry. A script makes each commit atomic.
//
// Redis expires keys by its own wall clock, so if that clock jumps ahead it drops entries that still count. To detect
// this, each commit renews the key `<table>:intact`, which expires before any such entry would. If that key is missing,
// the table reads as out of date, and accepts only the commit that starts a reload.

const COMMIT = `
local stored = redis.call('GET', KEYS[1])
if (stored and cjson.decode(stored).version or 0) ~= tonumber(ARGV[1]) then return 0 end
if stored and ARGV[6] == '' and redis.call('EXISTS', KEYS[2]) == 0 then return 0 end
redis.call('SET', KEYS[2], 1, 'PX', ARGV[7])
for _, write in ipairs(cjson.decode(ARGV[5])) do
  local entry, members = ARGV[3] .. 'e:' .. write[1], ARGV[3] .. 'm:' .. write[1]
  if write[3] == '' then redis.call('SET', entry, write[2]) else redis.call('SET', entry, write[2], 'PX', write[3]) end
  if write[4] then redis.call('UNLINK', members) end
  if #write > 4 then
    for at = 5, #write, 2 do redis.call('ZADD', members, write[at], write[at + 1]) end
    redis.call('ZREMRANGEBYSCORE', members, '-inf', ARGV[4])
    if write[3] ~= '' then redis.call('PEXPIRE', members, write[3]) end
  end
end
redis.call('SET', KEYS[1], ARGV[2])
return 1`;

/** An epoch that no store has, so that the table is reloaded. */
const NO_EPOCH = -1;
const TIMEOUT_MS = 10_000;
const READ_TIMEOUT_MS = 250;

export async function openRedisStore(url: string, storeId: string): Promise<OnlineStore> {
  if (!/^rediss?:/.test(url) || !URL.canParse(url))
    throw new UserError("invalid", "REDIS_URL must look like redis://:password@host:6379");
  const { Redis } = await import("ioredis");
  // While Redis is unreachable, reads must fail at once so that they can fall back. The client must not resend a commit
  // that was cut off either: the updater reads the cursor again first.
  const options = { enableOfflineQueue: false, autoResendUnfulfilledCommands: false, maxRetriesPerRequest: 0 };
  const [redis, reader] = [TIMEOUT_MS, READ_TIMEOUT_MS].map((commandTimeout) =>
    new Redis(url, { ...options, commandTimeout }).on("error", () => {}),
  ) as [InstanceType<typeof Redis>, InstanceType<typeof Redis>];
  await Promise.allSettled([redis, reader].map((client) => once(client, "ready")));
  const prefix = `joinery:${storeId}:`;
  const generations = new Map<string, number>();
  const intactKey = (table: string): string => `${prefix}${table}:intact`;
  const parse = (text?: string | null): Cursor | undefined => (text ? JSON.parse(text) : undefined);

  async function read(requests: { table: string; keys: string[] }[]): Promise<Found[]> {
    if (requests.length === 0) return [];
    // Entry keys contain the served generation, which only the cursor tells. Guess the last one seen, and read again if
    // it has changed.
    const guessedGenerations = requests.map(({ table }) => generations.get(table) ?? 0);
    const names = requests.flatMap(({ table, keys }, index) => [
      prefix + table,
      intactKey(table),
      ...keys.map((key) => `${prefix}${table}:${guessedGenerations[index]}:e:${key}`),
    ]);
    // One command, so that the cursors and the entries are from the same moment.
    const values = await reader.mget(names);
    let next = 0;
    const found = requests.map(({ table, keys }) => {
      const [cursor, isIntact] = [parse(values[next++]), values[next++]];
      if (cursor?.served && !isIntact) cursor.served = { ...cursor.served, epoch: NO_EPOCH, wholeUpTo: 0 };
      generations.set(table, cursor?.served?.generation ?? 0);
      return { cursor, isPartial: false, entries: keys.map(() => values[next++] ?? undefined) };
    });
    return found.every(({ cursor }, index) => (cursor?.served?.generation ?? 0) === guessedGenerations[index])
      ? found
      : read(requests);
  }

  return {
    shared: true,
    bytes: () => 0,
    read,
    async members(table, generation, pairs) {
      const commands = pairs.map(([key, member]) => ["zscore", `${prefix}${table}:${generation}:m:${key}`, member]);
      return ((await redis.pipeline(commands).exec()) ?? []).map(([error, score]) => {
        if (error) throw error;
        return score === null ? undefined : Number(score);
      });
    },
    async commit({ table, cursor, generation, writes, moment }) {
      const encoded = writes.map(({ key, entry, lifetime, members = [], replacesMembers = false }) => [
        ...[key, entry, lifetime === undefined ? "" : String(Math.max(1, Math.ceil(lifetime))), replacesMembers],
        ...[...members].flatMap(([member, expiry]) => [String(expiry), member]),
      ]);
      const values = [
        cursor.version - 1,
        JSON.stringify(cursor),
        `${prefix}${table}:${generation}:`,
        moment,
        JSON.stringify(encoded),
        cursor.loading && writes.length === 0 ? "starts a load" : "",
        LINGER,
      ];
      return (await redis.eval(COMMIT, 2, prefix + table, intactKey(table), ...values)) === 1;
    },
    async retain(tables) {
      const found = await read(tables.map((table) => ({ table, keys: [] })));
      const served = new Map(tables.map((table, index) => [table, found[index]?.cursor?.served?.generation ?? 0]));
      for await (const names of redis.scanStream({ match: `${prefix}*`, count: 5000 })) {
        const outdated = (names as string[]).filter((name) => {
          const [table = "", generation = Infinity] = name.slice(prefix.length).split(":", 2);
          return !served.has(table) || Number(generation) < Number(served.get(table));
        });
        if (outdated.length > 0) await redis.unlink(outdated);
      }
    },
    async discard(table, generation) {
      for await (const names of redis.scanStream({ match: `${prefix}${table}:${generation}:*`, count: 5000 }))
        if (names.length > 0) await redis.unlink(names);
    },
    async close() {
      for (const client of [redis, reader]) client.disconnect();
    },
  };
}
