import { join } from "node:path";
import { tempFolder } from "./temp.ts";

async function withEngine(joinery, work) {
  const connection = await joinery.project.localEngine.connect();
  return work(connection).finally(() => connection.client.close());
}

export function readParquet(joinery, file) {
  return withEngine(joinery, async ({ client }) => {
    const rows = async (query) => (await client.query({ query, format: "JSONEachRow" })).json();
    const columns = await rows(`DESCRIBE file('${file}', Parquet)`);
    return {
      types: Object.fromEntries(columns.map(({ name, type }) => [name, type.replace(/^Nullable\((.*)\)$/, "$1")])),
      rows: await rows(`SELECT * FROM file('${file}', Parquet)`),
    };
  });
}

export async function writeParquet(joinery, query) {
  const file = join(tempFolder(), "rows.parquet");
  await withEngine(joinery, ({ exportTo }) => exportTo(file, query, "Parquet"));
  return file;
}
