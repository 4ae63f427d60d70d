import { sql } from "../lib/clickhouse/sql.ts";
import { parseConfig } from "../lib/config/config.ts";
import { openProject } from "../lib/project/project.ts";
import { storeHistory } from "./history.ts";

// Stores 30 days of events. Prints how long the plainest export of the impressions takes, which is what a build is
// compared with.

const [dataDir = "", size = ""] = process.argv.slice(2);
const project = await openProject({ config: parseConfig({ name: "", text: "" }), dataDir, env: {}, clock: Date.now });
await storeHistory(project, Number(size), 30);

const start = performance.now();
await project.store.use("bench", (db) =>
  db.exportTo(`${project.scratchDir}/plain.parquet`, sql`SELECT * FROM impressions`, "Parquet"),
);
console.log((performance.now() - start) / 1000);
await project.close();
