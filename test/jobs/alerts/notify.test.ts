import { EventEmitter, once } from "node:events";
import { pino } from "pino";
import { Registry } from "prom-client";
import { Webhook } from "standardwebhooks";
import { expect, test, vi } from "vitest";
import { notify } from "../../../jobs/alerts/notify.ts";
import { ALERTS } from "../../../lib/alerts/alert.ts";
import { UserError } from "../../../lib/user-error.ts";
import { scheduledJobs } from "../../../services/server/jobs.ts";
import { createScheduler } from "../../../services/server/scheduler.ts";
import { feed, HOUR, MINUTE, on, SECOND } from "../../support/events.ts";
import { SITE, startJoinery } from "../../support/harness.ts";
import { startReceiver } from "../../support/receiver.ts";

const T = on("10:00");
const SECRET = `whsec_${Buffer.from("a secret of twenty-four b").toString("base64")}`;
const ALERT = {
  id: "a1",
  rule: "match_rate_fell",
  slice: { app_version: "<!channel> & co" },
  summary: `In <!channel> & co, ${"😀".repeat(2000)}`,
  from: T,
  fired_at: T,
  new_release: true,
  resolved_at: null,
  resolution: null,
};
const resolved = (at, alert = ALERT) => ({ ...alert, resolved_at: at, resolution: "recovered" });

async function start(receivers, options = {}) {
  const joinery = await startJoinery(feed({}, { alerts: { receivers } }), options);
  return Object.assign(joinery.at(T), {
    raise: (...alerts) => joinery.project.store.use("test", (db) => ALERTS.write(db, alerts)),
    tell: (moment) => notify(joinery.at(moment).project, SITE),
  });
}

async function lifeOf(receiver, now = T) {
  const mock = await startReceiver();
  const joinery = await start([{ name: "r", url: mock.url, ...receiver }]);
  await joinery.raise(ALERT);
  for (const moment of [now, now + 10 * SECOND, now + MINUTE]) await joinery.tell(moment);
  await joinery.raise(resolved(now + 2 * MINUTE));
  for (const moment of [now + 2 * MINUTE, now + 4 * MINUTE]) await joinery.tell(moment);
  return mock.requests;
}

test("a webhook gets the firing and the resolution once each, signed as Standard Webhooks", async () => {
  // The verifier reads the real clock.
  const requests = await lifeOf({ type: "webhook", secret: SECRET }, Date.now());
  expect(requests.map(({ raw, headers }) => new Webhook(SECRET).verify(raw, headers))).toMatchObject([
    {
      type: "alert.firing",
      data: { id: "a1", datasets: ["feed@1"], runbook_url: `${SITE}/console/runbook#match_rate_fell` },
    },
    { type: "alert.resolved", data: { id: "a1" } },
  ]);
});

test("Slack gets blocks within its limits, with what apps sent as plain text", async () => {
  const requests = await lifeOf({ type: "slack" });
  expect(requests.map(({ body }) => body.blocks[0].text.text)).toEqual([
    "Firing: Match rate fell",
    "Resolved: Match rate fell",
  ]);
  const { text, blocks } = requests[0].body;
  expect(text).toContain("&lt;!channel&gt; &amp; co");
  for (const block of blocks) {
    expect(block.text.text.length).toBeLessThanOrEqual(block.type === "header" ? 150 : 3000);
    expect(block.text.text.isWellFormed()).toBe(true);
    expect(block.text.type === "mrkdwn" && block.text.text.includes("channel")).toBe(false);
  }
  expect(blocks[2].text.text).toContain(`<${SITE}/console/#/alerts/a1|`);
});

test("PagerDuty gets a trigger and a resolve with one key", async () => {
  const [trigger, resolve, ...rest] = (await lifeOf({ type: "pagerduty", routing_key: "R" })).map(({ body }) => body);
  expect(trigger).toMatchObject({
    routing_key: "R",
    event_action: "trigger",
    payload: { source: "joinery.test", severity: "critical" },
  });
  expect(trigger.payload.summary.length).toBeLessThanOrEqual(1024);
  expect([resolve, rest]).toEqual([{ routing_key: "R", event_action: "resolve", dedup_key: trigger.dedup_key }, []]);
});

test("Alertmanager gets the same labels each minute, and then an end", async () => {
  const requests = await lifeOf({ type: "alertmanager" });
  expect(new Set(requests.map(({ path, body }) => JSON.stringify([path, body[0].labels]))).size).toBe(1);
  expect(requests[0]).toMatchObject({
    path: "/api/v2/alerts",
    body: [{ labels: { alertname: "match_rate_fell", severity: "page" } }],
  });
  expect(requests.map(({ body }) => (Date.parse(body[0].endsAt) - T) / MINUTE)).toEqual([15, 16, 2]);
});

test("a receiver that was down gets each notification once, also across a restart", async () => {
  const [down, up] = [await startReceiver(), await startReceiver()];
  const receivers = [down, up].map(({ url }, index) => ({
    name: `r${index}`,
    type: "webhook",
    url: `${url}/private`,
    secret: "s",
  }));
  const first = await start(receivers);
  Object.assign(down, { status: 429, headers: { "retry-after": "60" } });
  await first.raise(ALERT);
  for (const seconds of [0, 20, 40]) await first.tell(T + seconds * SECOND);
  expect([down.requests.length, up.requests.length]).toEqual([1, 1]);
  expect((await first.json("/v1/alerts")).alerts[0].undelivered).toEqual([
    { receiver: "r0", error: "It answered with status 429" },
  ]);
  await first.raise(resolved(T + MINUTE));
  await first.stop();

  const second = await start(receivers, { database: first.database });
  Object.assign(down, { status: 302, headers: { location: up.url } });
  await second.tell(T + MINUTE);
  down.status = 200;
  for (const minutes of [2, 3, 4]) await second.tell(T + minutes * MINUTE);
  for (const { requests } of [down, up]) {
    expect(requests.filter(({ status }) => status === 200).map(({ body }) => body.type)).toEqual([
      "alert.firing",
      "alert.resolved",
    ]);
  }
});

test("alerts are routed by severity and owner", async () => {
  const mock = await startReceiver();
  const joinery = await start([
    { name: "pager", type: "pagerduty", url: `${mock.url}/pager`, routing_key: "R" },
    { name: "ours", type: "slack", url: `${mock.url}/ours`, owners: ["ranking"], severities: ["warning"] },
    { name: "theirs", type: "slack", url: `${mock.url}/theirs`, owners: ["ads"] },
  ]);
  const pathsAfter = async (alert) => {
    await joinery.raise({ ...ALERT, ...alert });
    await joinery.tell(T);
    return mock.requests
      .splice(0)
      .map(({ path }) => path)
      .sort();
  };
  expect(await pathsAfter({})).toEqual(["/pager"]);
  expect(await pathsAfter({ id: "a2", rule: "field_drifted" })).toEqual(["/ours"]);
  expect(await pathsAfter({ id: "a3", rule: "job_failed", slice: { job: "settle" } })).toEqual(["/pager", "/theirs"]);
});

test("a silence holds an alert back until it ends", async () => {
  const mock = await startReceiver();
  const joinery = await start([{ name: "r", type: "slack", url: mock.url }]);
  await joinery.raise(ALERT);
  await joinery.call("/v1/alerts/silences", { alert: "a1", for: "1h" });
  await joinery.tell(T + HOUR - 1);
  expect(mock.requests).toHaveLength(0);
  await joinery.tell(T + HOUR);
  expect(mock.requests).toHaveLength(1);
  expect((await joinery.call("/v1/alerts/silences", { alert: "nope", for: "1h" })).message).toContain(
    "match_rate_fell",
  );
});

test("testing the receivers reports on each, with URLs read from the environment", async () => {
  const mock = await startReceiver();
  const variable = (name) => `\${${name}}`;
  const joinery = await start(
    [
      { name: "good", type: "alertmanager", url: variable("GOOD") },
      { name: "unset", type: "slack", url: variable("UNSET") },
    ],
    { env: { GOOD: mock.url.replace("//", "//me:p%40ss@") } },
  );
  expect((await joinery.call("/v1/alerts/tests")).tests).toEqual([
    { receiver: "good", error: null },
    { receiver: "unset", error: expect.stringContaining("variable UNSET") },
  ]);
  expect(mock.requests.map(({ headers }) => atob(headers.authorization.slice(6)))).toEqual(["me:p@ss", "me:p@ss"]);
});

test("the alerts job goes on beside jobs that fail or hang, and alerts on them", async () => {
  const heartbeat = await startReceiver();
  const joinery = (await startJoinery({ alerts: { heartbeat_url: heartbeat.url } })).at(T);
  const log = pino({ level: "silent" });
  const gate = new EventEmitter();
  let broken = true;
  const alerts = (await scheduledJobs(joinery.project, () => SITE, log)).find(({ name }) => name === "alerts");
  const run = vi.fn(alerts.run);
  const jobs = [
    { ...alerts, run },
    {
      name: "failing",
      schedule: "1m",
      run: async () => (broken ? Promise.reject(new UserError("invalid", "Mend it.")) : undefined),
    },
    { name: "hanging", schedule: "1m", run: () => broken && once(gate, "open") },
  ];
  const tick = createScheduler(jobs, joinery.project.clock, log, new Registry());
  const alertsAt = async (...minutes) => {
    for (const minute of minutes) {
      joinery.at(T + minute * MINUTE);
      await tick();
    }
    return (await joinery.json("/v1/alerts")).alerts
      .map(({ rule, slice, status }) => `${rule} ${slice.job} ${status}`)
      .sort();
  };
  const hanging = tick();
  // A job that is still running is not started again, and its minute would have no ping.
  await expect.poll(() => run).toHaveResolved();
  expect(await alertsAt(0.5, 1)).toEqual([]);
  expect(await alertsAt(3)).toEqual(["job_failed failing firing"]);
  expect(await alertsAt(61)).toEqual(["job_failed failing firing", "job_overdue hanging firing"]);
  broken = false;
  gate.emit("open");
  await hanging;
  expect(await alertsAt(72, 73)).toEqual(["job_failed failing resolved", "job_overdue hanging resolved"]);
  expect(heartbeat.requests).toHaveLength(6);
});
