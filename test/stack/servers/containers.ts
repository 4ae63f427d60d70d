import { readFileSync } from "node:fs";
import { GenericContainer, getContainerRuntimeClient, Network, Wait } from "testcontainers";
import { parse } from "yaml";

// The same servers in containers, from the images that docker-compose.yml pins.

const { services } = parse(readFileSync("docker-compose.yml", "utf8"), { merge: true });
const networks = [];

/** Host ports are fixed, so that a server is at the same address after it was killed. */
function container(definition, ports) {
  let started: unknown;
  const handle = async () => (await getContainerRuntimeClient()).container.getById(started.getId());
  return {
    async start() {
      if (started) return void (await (await handle()).start());
      started = await definition
        .withExposedPorts(...ports)
        .withWaitStrategy(Wait.forListeningPorts())
        .start();
    },
    async kill() {
      const running = started && (await handle());
      if (!(await running?.inspect())?.State.Running) return;
      await running.kill();
      await running.wait();
    },
  };
}

export const dockerAnswers = () => getContainerRuntimeClient().then(Boolean, () => false);

export const containers = {
  peer: (tcpPort) => ({ host: `clickhouse-${tcpPort}`, port: 9000 }),

  async clickHouse({ httpPort, tcpPort, config }) {
    networks[0] ??= await new Network().start();
    const definition = new GenericContainer(services.clickhouse.image)
      .withNetwork(networks[0])
      .withNetworkAliases(containers.peer(tcpPort).host)
      .withEnvironment({ CLICKHOUSE_SKIP_USER_SETUP: "1" })
      .withCopyContentToContainer([{ content: config, target: "/etc/clickhouse-server/config.d/test.xml" }]);
    return container(definition, [{ container: 8123, host: httpPort }]);
  },

  async redis({ port }) {
    const definition = new GenericContainer(services.valkey.image).withCommand(["valkey-server", "--save", ""]);
    return container(definition, [{ container: 6379, host: port }]);
  },

  async kafka({ clusterId, settings, ports }) {
    // The image reads KAFKA_A_B as a.b, and three underscores as a dash.
    const variable = (name) => `KAFKA_${name.toUpperCase().replaceAll("-", "___").replaceAll(".", "_")}`;
    const environment = Object.entries(settings("0.0.0.0")).map(([name, value]) => [variable(name), String(value)]);
    const definition = new GenericContainer(services.kafka.image).withEnvironment({
      CLUSTER_ID: clusterId,
      ...Object.fromEntries(environment),
    });
    return container(
      definition,
      ports.map((port) => ({ container: port, host: port })),
    );
  },
};
