import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import type { Connection, Engine } from "../clickhouse/connection.ts";
import { openDelimited } from "./delimited.ts";
import { formatOf } from "./formats.ts";
import { openJson } from "./json.ts";
import { openParquet } from "./parquet.ts";
import type { SourceFile, Table } from "./table.ts";
import { readBytes, readText } from "./text.ts";

export interface ReaderOptions {
  settings: Pick<MappingFile, "encoding" | "delimiter" | "header" | "quotes" | "escape">;
  /** The columns to read, where a format lets others be skipped. Undefined for all. */
  wanted?: string[];
  /** Keeps the digits of JSON's long integers. */
  exact: boolean;
  rowLimit: number;
  /** How many characters are parsed at a time. */
  chunkSize: number;
  /** Reads Parquet. */
  engine: Engine;
  scratchDir: string;
}

/** Opens files one after another. */
export interface TableReader {
  /** `needed` are the columns that the file must have. Undefined if it is delimited text with nothing in it. */
  open(file: SourceFile, needed: string[]): Promise<Table | undefined>;
  close(): Promise<void>;
}

const DELIMITERS = { csv: [",", ";", "\t", "|"], tsv: ["\t", ",", ";", "|"] };

export function createTableReader(options: ReaderOptions): TableReader {
  const { settings, wanted, exact, rowLimit, chunkSize } = options;
  let parquet: { connection: Connection; folder: string } | undefined;
  return {
    async open(file, needed) {
      const [{ name }, { format, compression }] = [file, formatOf(file.name, file.format)];
      if (format === "parquet") {
        parquet ??= {
          folder: await mkdtemp(join(options.scratchDir, "tables-")),
          connection: await options.engine.connect(),
        };
        return openParquet(file, compression, { ...parquet, needed, wanted, rowLimit, chunkSize });
      }
      const text = readText(readBytes(file, compression), name, settings.encoding);
      if (format === "ndjson") return openJson(text, { kind: "json", name, rowLimit, exact }, chunkSize);
      return openDelimited(text, {
        name,
        needed,
        quotes: settings.quotes ?? true,
        escape: settings.escape,
        hasHeader: settings.header ?? true,
        delimiters: settings.delimiter ? [settings.delimiter.replace(/^(\\t|tab)$/, "\t")] : DELIMITERS[format],
        rowLimit,
        chunkSize,
      }).catch(async (error) => {
        await text.return(undefined);
        throw error;
      });
    },
    async close() {
      await parquet?.connection.client.close();
      if (parquet) await rm(parquet.folder, { recursive: true });
    },
  };
}
