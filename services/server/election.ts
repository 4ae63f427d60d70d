import { v4 as uuid } from "uuid";
import type { Store } from "../../lib/clickhouse/store.ts";
import { insertIfAbsent, readEntry } from "../../lib/store/commit-log.ts";
import { hasLapsed, keepAlive, RUNNER, release } from "../../lib/store/lease.ts";

export interface Election {
  /** Whether this process is the one to run the scheduled jobs. It takes over if the leader has died or resigned. */
  leads(): Promise<boolean>;
  resign(): Promise<void>;
}

export function joinElection(store: Store): Election {
  if (store.engine.exclusive) return { leads: async () => true, resign: async () => {} };
  const me = uuid();
  let stopRenewing: (() => void) | undefined;

  return {
    async leads() {
      const { owner } = await store.use("election", async (db) => {
        const term = await readEntry(db, RUNNER);
        const isHeld = term && (term.owner === me || !(await hasLapsed(db, RUNNER, term.number, term.owner)));
        return isHeld ? term : insertIfAbsent(db, RUNNER, (term?.number ?? 0) + 1, null, me);
      });
      if (owner !== me) stopRenewing?.();
      stopRenewing = owner === me ? (stopRenewing ?? keepAlive(store, me)) : undefined;
      return owner === me;
    },
    async resign() {
      if (!stopRenewing) return;
      stopRenewing();
      await release(store, me);
    },
  };
}
