import { createLineFormat } from "../../lib/clickhouse/tab-separated.ts";
import type { InboxRow } from "../../lib/events/row.ts";
import { groupBy } from "../../lib/groups.ts";
import type { Admitted } from "../../lib/mapping/drafts.ts";

// Identical events with generated ids must stay apart, so the second and later get a number. Counting them in memory would
// take some for every row of the file, so they go through a table on disk, where `staging.ts` numbers them. A `unit` is an
// event with the outcomes of its row, which share its number; a `family` is a range of ids.

/** The events of one chunk of a file, as lines for the engine. */
export interface InboxLines {
  ready: string;
  /** Events with generated ids, and their outcomes. */
  unnumbered: string;
  unnumberedCount: number;
}

/** Where the lines go: a source of the inbox, and the columns of the two tables. */
export interface Destination {
  source: string;
  columns: Record<"ready" | "unnumbered", string[]>;
}

export interface LineWriter {
  add(admitted: Admitted[]): void;
  addRejected(row: InboxRow): void;
  finish(): InboxLines;
}

/** Each chunk has offsets of its own, so that it need not know how many events came before it. */
const OFFSETS_PER_CHUNK = 2 ** 26;

/** Identical impressions are numbered by their outcomes, so that neither row order nor later clicks renumber them. */
function rankOf(outcomes: Admitted[]): string {
  const marks = outcomes.map(({ row }) => `${String(row.event_time).padStart(15, "0")}${row.id}`);
  return `${marks.sort().join("")}~`;
}

/** `table` and `chunk` count the tables and the chunks of the import, the first from 1. */
export function createLineWriter({ source, columns }: Destination, table: number, chunk: number): LineWriter {
  const [ready, unnumbered]: [string[], string[]] = [[], []];
  let offset = chunk * OFFSETS_PER_CHUNK;

  const [readyLine, unnumberedLine] = [createLineFormat(columns.ready), createLineFormat(columns.unnumbered)];

  function push(lines: string[], row: InboxRow): void {
    row.source = source;
    row.offset = ++offset;
    row.file = table;
    lines.push(lines === ready ? readyLine(row) : unnumberedLine(row));
  }

  function addUnit(head: Admitted, outcomes: Admitted[]): void {
    const [family, unit] = [Number.parseInt(head.row.id.slice(0, 3), 16), offset + 1];
    head.row.rank = rankOf(outcomes);
    for (const { row, draft } of [head, ...outcomes]) {
      row.family = family;
      row.unit = unit;
      row.numbers_id = draft.entry.needsId;
      row.numbers_link = row !== head.row;
      push(unnumbered, row);
    }
  }

  return {
    add(admitted) {
      const outcomesOf = admitted.length > 1 ? groupBy(admitted, ({ parent }) => parent) : undefined;
      for (const event of admitted) {
        if (event.parent?.draft.entry.needsId) continue;
        if (event.draft.entry.needsId) addUnit(event, outcomesOf?.get(event) ?? []);
        else push(ready, event.row);
      }
    },
    addRejected: (row) => push(ready, row),
    finish: () => ({ ready: ready.join("\n"), unnumbered: unnumbered.join("\n"), unnumberedCount: unnumbered.length }),
  };
}
