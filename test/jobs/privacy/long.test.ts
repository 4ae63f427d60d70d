import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn } from "../../support/command.ts";
import { ADMIN, configure, plantAndErase } from "../../support/erasure-run.ts";
import { DAY, feed } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { eventsOf, T, tablesHolding } from "../../support/person.ts";

test("after `joinery erase` no file of the data folder holds the person", async () => {
  const joinery = commandIn(undefined, { JOINERY_ADMIN_KEY: ADMIN });
  configure(joinery);
  const server = await joinery.serve();
  await plantAndErase(joinery, { api: server, collector: server, folders: [join(joinery.cwd, ".joinery")] });
});

test("an erasure that fails at any step is finished by the next run", async () => {
  const joinery = await startJoinery(feed());
  const { store } = joinery.project;
  const use = store.use;
  for (const [index, step] of [
    "INTO tombstones SELECT mark, until",
    "`copies",
    "`examples_",
    "'amendment'",
    "system.detached_parts",
  ].entries()) {
    const user = `user${index}x`;
    await joinery.at(T + index * 3 * DAY).post(eventsOf(user, T + index * 3 * DAY));
    const { revision } = await joinery.at(T + (index * 3 + 2) * DAY).build();
    await joinery.get(`/v1/datasets/feed@1/revisions/${revision}/examples`);
    const failing = (db) =>
      new Proxy(db, {
        get:
          (_, name) =>
          (statement, ...rest) =>
            String(statement.text).includes(step) ? Promise.reject(new Error("killed")) : db[name](statement, ...rest),
      });
    store.use = (origin, work, node) => use(origin, (db) => work(failing(db)), node);
    expect(await joinery.call("/v1/erasures", { user_ids: [user] })).toMatchObject({ error: "failed" });
    store.use = use;

    await joinery.call("/v1/erasures/runs");
    expect((await joinery.json("/v1/erasures")).erasures[0]).toMatchObject({
      verified_at: expect.any(String),
      downloads: [{ revision, held_them: true }],
    });
    expect([await tablesHolding(joinery.project, [user]), await joinery.examples()]).toEqual([[], []]);
  }
});
