// @module-tag slow

import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn } from "../../support/command.ts";
import { ADMIN, configure, plantAndErase } from "../../support/erasure-run.ts";
import { DAY, feed } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { eventsOf, failAt, T, tablesHolding } from "../../support/person.ts";

test("after `joinery erase` no file of the data folder holds the person", async () => {
  const joinery = commandIn(undefined, { JOINERY_ADMIN_KEY: ADMIN });
  configure(joinery);
  const server = await joinery.serve();
  await plantAndErase(joinery, { api: server, collector: server, folders: [join(joinery.cwd, ".joinery")] });
  expect((await joinery.run("erase --user bobb")).out).toMatch(
    /removed nothing\.\nWarning: Nobody matched\. .*mistyped/,
  );
  expect((await joinery.run("erasures")).out.match(/nobody matched/g)).toHaveLength(1);
});

test("an erasure that fails at any step is finished by the next run", async () => {
  const joinery = await startJoinery(feed());
  for (const [index, step] of [
    "erasure FROM `stage_found_marks`",
    "ALTER TABLE `copies",
    "ALTER TABLE `examples_",
    "'amendment'",
    "system.detached_parts",
  ].entries()) {
    const user = `user${index}x`;
    const events = eventsOf(user, T + index * 3 * DAY);
    await joinery.at(T + index * 3 * DAY).post([...events, ...events]);
    const { revision } = await joinery.at(T + (index * 3 + 2) * DAY).build();
    await joinery.get(`/v1/datasets/feed@1/revisions/${revision}/examples`);
    const mend = failAt(joinery, step);
    expect(await joinery.call("/v1/erasures", { user_ids: [user] })).toMatchObject({ error: "failed" });
    mend();

    await joinery.call("/v1/erasures/runs");
    expect((await joinery.json("/v1/erasures")).erasures[0]).toMatchObject({
      verified_at: expect.any(String),
      matched: 1,
      removed: { events: 8, copies: 8 },
      downloads: [{ revision, held_them: true }],
    });
    expect([await tablesHolding(joinery.project, [user]), await joinery.examples()]).toEqual([[], []]);
  }
});
