import { SET_DECIMAL } from "../cells/numbers.ts";
import { UserError } from "../user-error.ts";

/** What some rows showed about their columns. It is plain data, so that those of several threads can be put together. */
export interface Observations {
  /** Mapped names that a row had. */
  present: Set<string>;
  /** Mapped names that a row lacked, each with some names that such rows did have. */
  lacked: Map<string, Set<string>>;
  /** For each column of numbers, the decimal marks that its cells showed or were assumed to have. */
  marks: Map<string, { used: Set<string>; isAssumed: boolean }>;
  /** Sentences about cells that were read by the rules, but perhaps not as meant. */
  doubts: Set<string>;
}

const MAX_NAMES = 2000;

export const noObservations = (): Observations => ({
  present: new Set(),
  lacked: new Map(),
  marks: new Map(),
  doubts: new Set(),
});

export function noteAbsent({ lacked }: Observations, name: string, others: Iterable<string>): void {
  const known = lacked.get(name) ?? new Set();
  for (const other of others) if (known.size < MAX_NAMES) known.add(other);
  lacked.set(name, known);
}

export function noteDecimalMark({ marks }: Observations, column: string, mark: string, isAssumed: boolean): void {
  const known = marks.get(column);
  if (!known) marks.set(column, { used: new Set([mark]), isAssumed });
  else [known.used, known.isAssumed] = [known.used.add(mark), known.isAssumed || isAssumed];
}

export function addObservations(total: Observations, { present, lacked, marks, doubts }: Observations): void {
  for (const doubt of doubts) total.doubts.add(doubt);
  for (const name of present) total.present.add(name);
  for (const [name, others] of lacked) noteAbsent(total, name, others);
  for (const [column, { used, isAssumed }] of marks)
    for (const mark of used) noteDecimalMark(total, column, mark, isAssumed);
}

/** The mapped names that no row had, each with the names that rows did have. */
export const neverPresent = ({ present, lacked }: Observations): [name: string, others: string[]][] =>
  [...lacked].flatMap(([name, others]) => (present.has(name) ? [] : [[name, [...others]]]));

/** Refuses a file in which 1.250 was read with one decimal mark while another cell of its column shows the other. */
export function checkDecimalMarks({ marks }: Observations): void {
  for (const [column, { used, isAssumed }] of marks) {
    if (isAssumed && used.size > 1)
      throw new UserError(
        "invalid",
        `The column ${column} has numbers that could be read in two ways: ${SET_DECIMAL}.`,
      );
  }
}
