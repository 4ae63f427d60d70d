import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, openSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

// Real servers as processes of this machine, on loopback.

const here = (name) => fileURLToPath(new URL(name, import.meta.url));

function localProcess(folder, program, args) {
  let running: { child; exited } | undefined;
  return {
    async start() {
      const log = openSync(join(folder, "server.log"), "a");
      const child = spawn(program, args, { stdio: ["ignore", log, log] });
      running = { child, exited: once(child, "exit") };
    },
    async kill() {
      running?.child.kill("SIGKILL");
      await running?.exited;
    },
  };
}

export const local = {
  /** Where one node of a cluster finds another. */
  peer: (tcpPort, isItself) => ({ host: isItself ? "127.0.0.1" : "127.0.0.2", port: tcpPort }),

  async clickHouse({ folder, httpPort, tcpPort, config }) {
    const [data, file] = [join(folder, "data"), join(folder, "config.xml")];
    writeFileSync(file, config);
    return localProcess(folder, "python3", [here("clickhouse_server.py"), data, httpPort, tcpPort, file].map(String));
  },

  async redis({ folder, port }) {
    return localProcess(folder, "redis-server", [
      "--port",
      String(port),
      "--bind",
      "127.0.0.1",
      "--save",
      "",
      "--dir",
      folder,
    ]);
  },

  async kafka({ folder, clusterId, settings }) {
    const libs = here("kafka-libs");
    if (!existsSync(libs)) {
      mkdirSync(`${libs}.partial`, { recursive: true });
      const goal = ["dependency:copy-dependencies", `-DoutputDirectory=${libs}.partial`];
      execFileSync("mvn", ["-q", "-B", "-f", here("pom.xml"), ...goal], { stdio: "inherit" });
      renameSync(`${libs}.partial`, libs);
    }
    const file = join(folder, "server.properties");
    const all = { ...settings("127.0.0.1"), "log.dirs": join(folder, "data") };
    writeFileSync(
      file,
      Object.entries(all)
        .map(([name, value]) => `${name}=${value}\n`)
        .join(""),
    );
    const java = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", join(libs, "*")];
    execFileSync("java", [...java, "kafka.tools.StorageTool", "format", "-t", clusterId, "-c", file], {
      stdio: "pipe",
    });
    return localProcess(folder, "java", [...java, "kafka.Kafka", file]);
  },
};
