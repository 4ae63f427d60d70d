import {
  createTabSeparatedWriter,
  type TabSeparated,
  type TabSeparatedWriter,
} from "../../lib/clickhouse/tab-separated.ts";
import type { InboxRow } from "../../lib/events/row.ts";
import { groupBy } from "../../lib/groups.ts";
import type { Admitted } from "../../lib/mapping/drafts.ts";

// Two identical rows of a file are two events, but their generated ids are equal. So the second gets the suffix `-2`, and so on.
// Counting ids in memory would grow with the file, so such events go through a table on disk, where `staging.ts` numbers them.
// There, a `unit` is an event together with its row's outcomes, which must get the same suffix in their `impression_id`, and a
// `family` is the first 12 bits of an id, by which the numbering is split into steps.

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
