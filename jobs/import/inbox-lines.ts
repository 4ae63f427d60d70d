import {
  createTabSeparatedWriter,
  type TabSeparated,
  type TabSeparatedWriter,
} from "../../lib/clickhouse/tab-separated.ts";
import type { InboxRow } from "../../lib/events/row.ts";
import { groupBy } from "../../lib/groups.ts";
import type { Admitted } from "../../lib/mapping/drafts.ts";

// Identical events with generated ids must stay apart, so the second and later get a number. Counting them in memory would
// take some for every row of the file, so they go through a table on disk, where `staging.ts` numbers them. A `unit` is an
// event with the outcomes of its row, which share its number; a `family` is a range of ids.

/** The events of one chunk of a file, as lines for the engine. */
export interface InboxLines {
  ready: TabSeparated[];
  /** Events with generated ids, and their outcomes. */
  unnumbered: TabSeparated[];
  unnumberedCount: number;
}

export interface LineWriter {
  /** `table` and `chunk` count the tables and the chunks of the import, the first from 1. */
  startChunk(table: number, chunk: number): void;
  add(admitted: Admitted[]): void;
  addRejected(row: InboxRow): void;
  endChunk(): InboxLines;
}

/** Each chunk has offsets of its own, so that it need not know how many events came before it. */
const OFFSETS_PER_CHUNK = 2 ** 26;

/** Identical impressions are numbered by their outcomes, so that neither row order nor later clicks renumber them. */
function rankOf(outcomes: Admitted[]): string {
  const marks = outcomes.map(({ row }) => `${String(row.event_time).padStart(15, "0")}${row.id}`);
  return `${marks.sort().join("")}~`;
}

/** Writes the events that go to `source` of the inbox. */
export function createLineWriter(source: string): LineWriter {
  const [ready, unnumbered] = [createTabSeparatedWriter(), createTabSeparatedWriter()];
  let [file, offset, unnumberedCount] = [0, 0, 0];

  function push(lines: TabSeparatedWriter, row: InboxRow): void {
    row.source = source;
    row.offset = ++offset;
    row.file = file;
    lines.add(row);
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
      unnumberedCount++;
    }
  }

  return {
    startChunk(table, chunk) {
      [file, offset, unnumberedCount] = [table, chunk * OFFSETS_PER_CHUNK, 0];
    },
    add(admitted) {
      const outcomesOf = admitted.length > 1 ? groupBy(admitted, ({ parent }) => parent) : undefined;
      for (const event of admitted) {
        if (event.parent?.draft.entry.needsId) continue;
        if (event.draft.entry.needsId) addUnit(event, outcomesOf?.get(event) ?? []);
        else push(ready, event.row);
      }
    },
    addRejected: (row) => push(ready, row),
    endChunk: () => ({ ready: ready.take(), unnumbered: unnumbered.take(), unnumberedCount }),
  };
}
