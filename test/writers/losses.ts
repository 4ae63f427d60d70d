import { ZONE_OFFSET } from "./tables.ts";

const isFrom = (least) => (id) => id !== null && Number(id) >= least;
const never = () => false;

/** What a writer destroys in a format. Where that shows in the file, the row must be rejected. */
export function lossesOf(writer, format) {
  const is = (...files) => files.includes(`${writer}.${format}`);
  const [isPandas, isNumpy] = [writer.startsWith("pandas"), writer === "pandas-numpy"];
  const beyondFloats = isFrom(2 ** 53);
  return {
    // These show. pandas makes floats of integers that have nulls among them, and with numpy also in structs and lists.
    roundsColumn: isPandas ? beyondFloats : never,
    roundsMember: isNumpy ? beyondFloats : never,
    // In CSV, numpy prints nine digits of each.
    roundsElement: is("pandas-numpy.csv") ? isFrom(1e9) : isNumpy ? beyondFloats : never,

    // The others cannot be known, since the same file could come from a table that means just what it says.
    /** pandas writes a time without a zone to JSON as epoch milliseconds, as if it were in UTC. */
    localTime: (time) => Date.parse(time) + (isPandas && format === "ndjson" ? ZONE_OFFSET : 0),
    /** These write a 32-bit float with the digits of a 64-bit one. */
    float32(value) {
      if (is("pandas-numpy.ndjson")) return Number(Math.fround(value).toFixed(10));
      return is("duckdb.ndjson") ? Math.fround(value) : value;
    },
    /** DuckDB puts no quotes around a word in a list or a struct, so its [None] is Python's list of one null. */
    nestedText: (text) => (is("duckdb.csv") && text === "None" ? null : text),
    /** ClickHouse makes a CSV column of each member of a struct. */
    restStruct: (name, struct) =>
      is("clickhouse.csv")
        ? Object.fromEntries(Object.entries(struct).map(([member, value]) => [`${name}.${member}`, value]))
        : { [name]: struct },
    /** Inside a list it drops their names, so the mapping goes by place. */
    memberInList: (name, place) => `$value.${is("clickhouse.csv") ? place : name}`,
  };
}
