import { setTimeout as sleep } from "node:timers/promises";
import { layOut } from "../../lib/features/online/tables.ts";
import type { Project } from "../../lib/project/project.ts";
import { isHeld, RUNNER } from "../../lib/store/lease.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Updater } from "../online/update.ts";

const POLL_MS = 200;

/** Resolves once the online store holds nothing that it loaded before the batch `erasedAt`. */
export async function waitForOnlineStore(
  { store, online, config }: Project,
  updater: Updater,
  erasedAt: number,
): Promise<void> {
  const names = layOut(config).tableGroups.map(({ name }) => name);
  for (const deadline = performance.now() + HOUR; ; ) {
    const found = await online.read(names.map((table) => ({ table, keys: [] })));
    if (!found.some(({ cursor }) => cursor?.loading || Number(cursor?.served?.epoch) < erasedAt)) break;
    if (performance.now() > deadline)
      throw new UserError(
        "unavailable",
        "The online features have not been loaded again, so the erasure stays pending.",
      );
    // Two processes that load Redis at once would keep undoing each other's work.
    if (online.shared && !store.engine.exclusive && (await store.use("erase", (db) => isHeld(db, RUNNER)))) {
      await sleep(POLL_MS);
    } else {
      await updater.update();
      await updater.loaded();
    }
  }
  await online.retain(names);
}
