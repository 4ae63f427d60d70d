import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { importFiles } from "../../jobs/import/import.ts";
import { listParts } from "../../lib/tabular/parts.ts";
import { writeParquet } from "./parquet.ts";
import { tempFolder } from "./temp.ts";

export const parquetOf = async (joinery, query) => readFileSync(await writeParquet(joinery, query));

/** The engine compresses, so that the decoder is not tried on its own output. */
export async function zstdOf(joinery, text) {
  const [plain, packed] = ["plain", "packed.zst"].map((name) => join(tempFolder(), name));
  writeFileSync(plain, text);
  const { client } = await joinery.project.localEngine.connect();
  await client.command({
    query: `INSERT INTO FUNCTION file('${packed}', RawBLOB) SELECT * FROM file('${plain}', RawBLOB)`,
  });
  await client.close();
  return readFileSync(packed);
}

/** `files` maps paths to their contents. */
export function writeFolder(files, folder = tempFolder()) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

/** Imports files, folders or patterns as the command does. `mapping` is an object or YAML. */
export const importPaths = async (joinery, paths, mapping, request = {}) =>
  importFiles(joinery.project, {
    files: paths.flatMap(listParts).map((part) => ({ ...part, path: part.name })),
    mapping: mapping && { name: "mapping.yaml", text: typeof mapping === "string" ? mapping : JSON.stringify(mapping) },
    ...request,
  });

/** Each stored impression as its item and its number of outcomes, in order. */
export const storedLabels = async (joinery) =>
  (
    await joinery.query(`
      SELECT concat(item_id, ':', toString(outcomes)) AS label FROM impressions
      LEFT JOIN (SELECT assumeNotNull(impression_id) AS shown, count() AS outcomes FROM outcomes GROUP BY shown) ON id = shown
      ORDER BY event_time, position, label`)
  ).map(({ label }) => label);
