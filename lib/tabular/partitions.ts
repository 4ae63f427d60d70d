import { unescape as percentDecode } from "node:querystring";

const NO_VALUE = "__HIVE_DEFAULT_PARTITION__";

/** The columns that the folders of a path stand for, as in `day=2026-03-01/part-0.parquet`. A missing value is empty text. */
export function partitionsOf(path: string): [column: string, value: string][] {
  return path
    .split(/[/\\]/)
    .slice(0, -1)
    .flatMap((folder): [string, string][] => {
      const [, column, value = ""] = /^([^=]+)=(.*)$/.exec(folder) ?? [];
      return column ? [[percentDecode(column), value === NO_VALUE ? "" : percentDecode(value)]] : [];
    });
}
