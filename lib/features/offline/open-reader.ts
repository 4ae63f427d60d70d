import type { Db } from "../../clickhouse/store.ts";
import { isPurgedSince, type ReadView } from "../../store/read-view.ts";
import { SLICE_ROWS } from "../../store/slices.ts";
import { formatDay } from "../../time/instant.ts";
import { stageLookup } from "./lookup.ts";
import type { Reader } from "./reader.ts";

export const openReader = (db: Db, view: ReadView, now: number): Reader => ({
  db,
  view,
  sliceRows: SLICE_ROWS,
  today: formatDay(now),
  stageLookup,
  isPurged: () => isPurgedSince(db, view),
});
