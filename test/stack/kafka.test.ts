import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { Registry } from "prom-client";
import { expect, onTestFinished, test } from "vitest";
import { evaluateJobs } from "../../jobs/alerts/evaluate.ts";
import { streamBackup } from "../../jobs/backup/backup.ts";
import { settle } from "../../jobs/settle/settle.ts";
import { sweepInbox } from "../../jobs/settle/sweep.ts";
import { measureStore } from "../../services/server/metrics.ts";
import { createBatchWriter, startSink } from "../../services/sink/sink.ts";
import { by, click, feed, impression, MINUTE, on, SECOND } from "../support/events.ts";
import { startJoinery, writeTemp } from "../support/harness.ts";
import { eventually, kafkaAt } from "./servers/index.ts";

const { kafka } = JSON.parse(process.env.STACK);
const T = on("10:00");
const AT_ONCE = feed({ labels: { clicked: { action: "click", window: "1s", grace: "0s" } } });

/** Kafka stamps messages with the real time, so the clock starts there. */
const onKafka = async (settings = {}, { env = {}, ...options } = {}) =>
  (await startJoinery(settings, { ...options, env: { KAFKA_BROKERS: kafka.brokers, ...env } })).at(Date.now());

async function connected(client) {
  await client.connect();
  onTestFinished(client.disconnect);
  return client;
}

const asMessages = (values) =>
  values.map((value) => ({ value: value?.type || Array.isArray(value) ? JSON.stringify(value) : value }));
const totalsOf = (joinery, expected) =>
  eventually(async () => expect((await joinery.health()).totals).toMatchObject(expected), 30);

test("a bad message on either topic is quarantined and blocks no other", async () => {
  const joinery = await onKafka();
  const { events, input } = joinery.project.kafka.topics;
  const producer = await connected(kafkaAt(kafka.brokers).producer());
  const send = (topic, values) =>
    producer.send({
      topic,
      messages: asMessages(values).map((message) => ({ ...message, partition: 0, timestamp: "1" })),
    });
  const before = Date.now();
  await send(input, [
    "{broken",
    null,
    Buffer.from([0xff, 0xfe]),
    [impression("listed", T)],
    impression("bad", T, { position: -1 }),
  ]);
  await send(input, [impression("a", T, by("ana@example.com")), impression("a", T, by("ana@example.com"))]);
  await send(events, ["{broken", impression("unchecked", T, by("ana@example.com"))]);
  await joinery.post(Array.from({ length: 6 }, (_, index) => impression(`posted-${index}`, T)));

  await totalsOf(joinery, { impressions: 7, duplicates: 1, rejected: 7 });
  const [stored] = await joinery.rows("SELECT user_id, received_at, producer FROM events WHERE id = 'a'");
  expect(stored).toMatchObject({ user_id: joinery.project.hashUser("ana@example.com"), producer: "kafka" });
  expect(stored.received_at).toBeGreaterThanOrEqual(before);
  const quarantined = JSON.stringify(await joinery.rows("SELECT * FROM quarantine"));
  expect(quarantined).toContain(`position must be 0 or more (${input}, partition 0, offset 4), got -1`);
  expect(quarantined).toContain("one event, not a batch");
  expect(quarantined).not.toContain("ana@example.com");
});

test("a transaction counts when it is committed, and its marker does not hold the watermark back", async () => {
  const joinery = await onKafka();
  const producer = await connected(
    kafkaAt(kafka.brokers).producer({ transactionalId: randomUUID(), idempotent: true }),
  );
  for (const end of ["commit", "abort"]) {
    const transaction = await producer.transaction();
    await transaction.send({ topic: joinery.project.kafka.topics.input, messages: asMessages([impression(end, T)]) });
    await transaction[end]();
  }
  await totalsOf(joinery, { impressions: 1 });
  await eventually(async () => expect(await joinery.project.kafka.lag()).toEqual({ events: 0 }), 30);
  expect(await joinery.query("SELECT id FROM impressions")).toEqual([{ id: "commit" }]);
});

test("messages that are delivered again, to any sink, before or after they are settled, are not duplicates", async () => {
  const joinery = await onKafka({}, { sink: false });
  const { project, log } = joinery;
  const [one, other] = [1, 2].map(() => createBatchWriter(project, project.kafka, log));
  const batch = (first, last) => ({
    topic: project.kafka.topics.input,
    partition: 0,
    messages: Array.from({ length: last - first + 1 }, (_, index) => ({
      offset: first + index,
      appendedAt: T,
      // The app sent its first event twice.
      value: Buffer.from(JSON.stringify(impression(Math.max(1, first + index), T))),
    })),
  });
  await one(batch(0, 9));
  await other(batch(5, 19));
  await one(batch(0, 2));
  await settle(project);
  await sweepInbox(project);
  await one(batch(15, 29));
  await other(batch(20, 24));
  await settle(project);
  expect((await joinery.health()).totals).toMatchObject({ impressions: 29, duplicates: 1 });
});

test("the collector accepts while the store fails, and the sink commits only what it has stored", async () => {
  const joinery = await onKafka();
  await joinery.run("RENAME TABLE inbox TO broken");
  expect(await joinery.post(impression("a", T))).toMatchObject({ status: 200, accepted: 1 });
  expect((await joinery.get("/readyz")).statusCode).toBe(200);
  await eventually(() => expect(joinery.logged.join()).toContain("The sink cannot store events"));
  expect(await joinery.project.kafka.lag()).toMatchObject({ events: 1 });
  await joinery.run("RENAME TABLE broken TO inbox");
  await totalsOf(joinery, { impressions: 1, duplicates: 0 });
});

test("as_of stays before a click that is still in a partition", async () => {
  const joinery = await onKafka(AT_ONCE, { sink: false });
  const { project } = joinery;
  const now = project.clock();
  await joinery.post(click("a", now - SECOND));
  // The impression is in the store, as if it had come by another partition.
  await joinery.load([impression("a", now - SECOND)]);

  const stalled = await joinery.at(now + 10 * MINUTE).build();
  expect(stalled.rows).toBe(0);
  expect(Date.parse(stalled.as_of)).toBeGreaterThan(now - 10 * SECOND);
  await expect(joinery.build({ asOf: now + MINUTE })).rejects.toThrow("up to which the store has every event");
  const registry = new Registry();
  measureStore(project, registry);
  expect(await registry.metrics()).toMatch(/lag_events 1\n.*lag_seconds (59|60)\d\b/s);
  const alerts = () => evaluateJobs(project, []).then(async () => (await joinery.json("/v1/alerts")).alerts);
  expect(await alerts()).toMatchObject([{ rule: "sink_lagging", status: "firing" }]);

  onTestFinished(startSink(project, project.kafka, joinery.log));
  await totalsOf(joinery, { outcomes: 1 });
  expect(await joinery.build()).toMatchObject({
    as_of: new Date(now + 10 * MINUTE).toISOString(),
    positives: { clicked: 1 },
  });
  expect(await alerts()).toMatchObject([{ rule: "sink_lagging", status: "resolved" }]);
});

test("a build misses no event that another collector acknowledges", async () => {
  const builder = await startJoinery(AT_ONCE);
  const collector = (await startJoinery({}, { database: builder.database })).at(T);
  await builder.load([impression("a", T - SECOND)]);
  builder.whileWaiting = async (ms) => {
    expect(ms).toBeGreaterThan(5 * SECOND);
    expect(await collector.post(click("a", T))).toMatchObject({ status: 200 });
  };
  expect(await builder.at(T).build()).toMatchObject({ positives: { clicked: 1 } });

  const { write } = collector.project.eventLog;
  collector.project.eventLog.write = (rows) => write(rows).then(() => collector.at(T + 5 * SECOND + 1));
  expect(await collector.post(click("b", T))).toMatchObject({ status: 503 });
});

test("a restored store reads from Kafka what came after its backup, and nothing twice", async () => {
  const lost = await onKafka();
  await lost.post([impression("a", T), impression("b", T)]);
  await totalsOf(lost, { impressions: 2 });
  const file = writeTemp("backup.tar", await buffer(await streamBackup(lost.project)));
  await lost.post(impression("c", T));

  const joinery = await onKafka({}, { sink: false, env: { KAFKA_TOPIC_PREFIX: lost.project.env.KAFKA_TOPIC_PREFIX } });
  await joinery.restore(file);
  onTestFinished(startSink(joinery.project, joinery.project.kafka, joinery.log));
  await totalsOf(joinery, { impressions: 3, duplicates: 0 });
});

test("events still count after their topic is recreated and its offsets start over", async () => {
  const first = await onKafka();
  const events = (name) => Array.from({ length: 12 }, (_, index) => impression(`${name}-${index}`, T));
  await first.post(events("before"));
  await totalsOf(first, { impressions: 12 });
  await first.stop();
  const admin = await connected(kafkaAt(kafka.brokers).admin());
  await admin.deleteTopics({ topics: [first.project.kafka.topics.events] });

  const second = await eventually(() => onKafka({}, { database: first.database }));
  await second.post(events("after"));
  await totalsOf(second, { impressions: 24, duplicates: 0 });
});

test("an event of the largest size passes, and a topic with unsafe settings is refused", async () => {
  const joinery = await onKafka();
  const noise = Array.from({ length: 28_000 }, randomUUID).join('"');
  const large = (id, fields) =>
    impression(id, T, { consent: true, properties: { noise: noise.slice(0, 1_000_000) }, ...fields });
  expect(await joinery.post([large("a"), large("b"), large("c", { position: -1 })])).toMatchObject({ accepted: 2 });
  await totalsOf(joinery, { impressions: 2, rejected: 1 });

  const prefix = randomUUID();
  const admin = await connected(kafkaAt(kafka.brokers).admin());
  await admin.createTopics({ topics: [{ topic: `${prefix}.input` }], waitForLeaders: false });
  await expect(onKafka({}, { env: { KAFKA_TOPIC_PREFIX: prefix } })).rejects.toThrow(
    "needs message.timestamp.type=LogAppendTime",
  );
});

test("TLS and SASL work, and neither a wrong password nor an unknown certificate does", async () => {
  const { brokers, caFile, password } = kafka.secure;
  const env = {
    KAFKA_BROKERS: brokers,
    KAFKA_CA_FILE: caFile,
    KAFKA_SASL_MECHANISM: "plain",
    KAFKA_USERNAME: "joinery",
    KAFKA_PASSWORD: password,
  };
  const joinery = await onKafka({}, { env });
  await joinery.post(impression("a", T));
  await totalsOf(joinery, { impressions: 1 });
  await expect(onKafka({}, { env: { ...env, KAFKA_PASSWORD: "wrong" } })).rejects.toThrow(/authentication failed/i);
  await expect(onKafka({}, { env: { ...env, KAFKA_CA_FILE: "" } })).rejects.toThrow(/self.signed/);
});
