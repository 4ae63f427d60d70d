import { expect, test } from "vitest";
import { CLICKED, column, feed, LATER, MINUTE, on } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("00:00");

test("placeholders that an earlier format stored as ids are absent after the upgrade", async () => {
  const bought = { ...CLICKED, action: "purchase", attribution: "last_touch" };
  const joinery = await startJoinery(feed({ labels: { bought } }));
  const { hashUser, eventLog } = joinery.at(T + MINUTE).project;
  const stored = (type, id, user, fields) => {
    const time = type === "outcome" ? T + MINUTE : T;
    const times = { event_time: time, device_time: time, received_at: time };
    return JSON.stringify({ type, id, ...times, consent: true, item_id: "book", user_id: hashUser(user), ...fields });
  };
  await eventLog.write([
    stored("impression", "guest", "unDefined", { session_id: "NaN", request_id: "[object Object]" }),
    stored("outcome", "stranger", "unDefined", { action: "purchase", session_id: "s2" }),
    stored("impression", "ana", "ana", { session_id: "s3", request_id: "r3" }),
    stored("outcome", "own", "ana", { action: "purchase", impression_id: "None" }),
  ]);
  await joinery.query("SELECT 1");
  // A batch as format 7 committed it.
  await joinery.run(`
    INSERT INTO ledger (kind, number, owner, value)
    SELECT kind, number + 1, owner, replaceOne(value, '"placeholdersCleared":true,', '')
    FROM ledger WHERE kind = 'batch' ORDER BY number DESC LIMIT 1`);

  await joinery.at(LATER).build();
  expect(column(await joinery.examples(), "bought")).toEqual({ guest: 0, ana: 1 });
  expect(await joinery.query("SELECT user_id, session_id, request_id FROM impressions ORDER BY id")).toEqual([
    { user_id: hashUser("ana"), session_id: "s3", request_id: "r3" },
    { user_id: null, session_id: null, request_id: null },
  ]);
});
