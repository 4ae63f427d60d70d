import { execFileSync } from "node:child_process";
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";
import { containers, dockerAnswers } from "./containers.ts";
import { local } from "./local.ts";

export const CLUSTER = "two";
const host = (await dockerAnswers()) ? containers : local;
export const WHERE = host === local ? "local processes" : "containers";

// Ports are below the range that the system gives to outgoing connections, so that they are still free after a restart.
// One also looks free until its server starts, so each worker has its own and goes through them in turn.
const PORTS_PER_WORKER = 300;
const firstPort = 20_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 40) * PORTS_PER_WORKER;
let turn = randomInt(PORTS_PER_WORKER);

export async function freePort() {
  for (;;) {
    const port = firstPort + (turn++ % PORTS_PER_WORKER);
    const server = createServer().listen(port, "127.0.0.1");
    if (await once(server, "listening").catch(() => false)) return once(server.close(), "close").then(() => port);
  }
}

/** Tries until `attempt` no longer throws. */
export async function eventually(attempt, seconds = 90) {
  for (const deadline = Date.now() + seconds * 1000; ; await sleep(200)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Starts a server and waits until it answers. `kill` is `kill -9`, and `start` brings it back with its data. */
async function started(server, answers) {
  const start = async () => {
    await server.start();
    await eventually(answers).catch((error) => server.kill().then(() => Promise.reject(error)));
  };
  await start();
  return { start, kill: server.kill };
}

/** Each is a server by itself, and together they are the cluster. */
export async function startClickHouse(root, count) {
  const nodes = [];
  for (let node = 0; node < count; node++) nodes.push({ httpPort: await freePort(), tcpPort: await freePort() });
  const servers = [];
  for (const node of nodes) {
    const shards = nodes
      .map((other) => host.peer(other.tcpPort, other === node))
      .map((peer) => `<shard><replica><host>${peer.host}</host><port>${peer.port}</port></replica></shard>`);
    // The zone is far from the tests' own, so that any reliance on either shows.
    const config = `<clickhouse><timezone>Asia/Tokyo</timezone>
      <remote_servers><${CLUSTER}>${shards.join("")}</${CLUSTER}></remote_servers></clickhouse>`;
    const url = `http://127.0.0.1:${node.httpPort}`;
    const folder = mkdtempSync(join(root, "clickhouse-"));
    const server = await host.clickHouse({ ...node, config, folder });
    servers.push({ url, folder, port: node.httpPort, ...(await started(server, () => fetch(`${url}/ping`))) });
  }
  return servers;
}

/** It keeps nothing over a restart. */
export async function startRedis(root) {
  const port = await freePort();
  const server = await host.redis({ port, folder: mkdtempSync(join(root, "redis-")) });
  const answers = async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect").finally(() => socket.destroy());
  };
  return { url: `redis://127.0.0.1:${port}`, ...(await started(server, answers)) };
}

function selfSigned(folder) {
  const [key, cert] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...subject], {
    stdio: "pipe",
  });
  const oneLine = (file) => readFileSync(file, "utf8").replaceAll("\n", " ").trim();
  return { caFile: cert, key: oneLine(key), cert: oneLine(cert) };
}

/** One broker, with a plain listener and one that needs TLS and a password. */
export async function startKafka(root) {
  const folder = mkdtempSync(join(root, "kafka-"));
  const [plain, secure, controller] = [await freePort(), await freePort(), await freePort()];
  const [{ caFile, key, cert }, password] = [selfSigned(folder), randomBytes(12).toString("hex")];
  const settings = (bind) => ({
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.quorum.voters": `1@127.0.0.1:${controller}`,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAIN",
    listeners: `PLAIN://${bind}:${plain},SECURE://${bind}:${secure},CONTROLLER://127.0.0.1:${controller}`,
    "advertised.listeners": `PLAIN://127.0.0.1:${plain},SECURE://localhost:${secure}`,
    "listener.security.protocol.map": "PLAIN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.secure.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_joinery="${password}";`,
    "ssl.keystore.type": "PEM",
    "ssl.keystore.key": key,
    "ssl.keystore.certificate.chain": cert,
    "auto.create.topics.enable": false,
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
  });
  const brokers = `127.0.0.1:${plain}`;
  const answers = async () => {
    const admin = kafkaAt(brokers).admin();
    await admin.connect();
    await admin.listGroups().finally(admin.disconnect);
  };
  const clusterId = Buffer.from("joinery-test-bus").toString("base64url");
  const server = await host.kafka({ folder, clusterId, settings, ports: [plain, secure] });
  return {
    brokers,
    secure: { brokers: `localhost:${secure}`, caFile, password },
    ...(await started(server, answers)),
  };
}

/** A client of the test's own, such as a backend would have. */
export const kafkaAt = (brokers) => new kafkajs.Kafka({ brokers: [brokers], logLevel: kafkajs.logLevel.NOTHING });
