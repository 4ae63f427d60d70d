import type { EventTemplate, MappingFile } from "../../schemas/types/mapping.ts";
import { BadCell, faultIn } from "../cells/bad-cell.ts";
import { asFlag } from "../cells/flags.ts";
import { readId } from "../cells/ids.ts";
import { isMissing, isSpreadsheetError } from "../cells/missing.ts";
import { PLAIN_NUMBER } from "../cells/numbers.ts";
import { createTimeReader } from "../cells/times.ts";
import { passes, type Scalar, type Test, testsOf } from "../events/where.ts";
import type { Violation } from "../json/schema-errors.ts";
import type { Column, Place, Scope } from "./columns.ts";
import { conditionsOf, isElementName } from "./mapping.ts";

// A condition compares what a cell means with what the mapping says, however either is spelt. It has three answers: yes, no,
// or that it cannot read the cell. The last rejects the row, since either guess could be a wrong label.

type Judge = (cell: unknown) => boolean | BadCell;

/** Whether an entry applies at a place, or a violation if a cell is unreadable. `rowOnly` skips the tests of list elements. */
export type Condition = (place: Place, rowOnly?: boolean) => boolean | Violation;

const NO_SINGLE_VALUE = new BadCell("must be a single value to be compared: name one of its members, or use each");

/** A flag counts as 1 or 0. */
function readQuantity({ read }: Column, cell: unknown): number | undefined | BadCell {
  const flag = asFlag(cell);
  const number = read.number(cell);
  return number instanceof BadCell && flag !== undefined ? Number(flag) : number;
}

/** Removes what typing or pasting may add to a word: variant Unicode forms, invisible characters and a final full stop. */
const plain = (word: string): string =>
  /^[\w-]*$/.test(word)
    ? word
    : word
        .normalize("NFKC")
        .replaceAll(/\p{Cf}/gu, "")
        .trim()
        .replace(/(?<=\p{L}{2})\.$/u, "");

function textEquals(column: Column, text: string, isCaseSensitive: boolean): Judge {
  const fold = isCaseSensitive ? plain : (word: string) => plain(word).toLowerCase();
  const [flag, folded] = [asFlag(text), fold(text)];
  const number = PLAIN_NUMBER.test(text) ? Number(text) : undefined;
  return (cell) => {
    if (cell === text) return true;
    if (typeof cell === "object") return NO_SINGLE_VALUE;
    if (isSpreadsheetError(cell)) return column.read.exists(cell);
    if (flag !== undefined && column.read.contents() === "flags") {
      const own = column.read.boolean(cell);
      return own instanceof BadCell ? own : own === flag;
    }
    if (number !== undefined) {
      const id = readId(cell);
      return id instanceof BadCell ? id : id === text || id === number;
    }
    return fold(String(cell)) === folded;
  };
}

function equals(column: Column, operand: Scalar, isCaseSensitive: boolean): Judge {
  if (typeof operand === "string") return textEquals(column, operand, isCaseSensitive);
  return (cell) => {
    const value = typeof operand === "boolean" ? column.read.boolean(cell) : readQuantity(column, cell);
    return value instanceof BadCell ? value : value === operand;
  };
}

/** True if any judge says so. The cell counts as unreadable only if no judge can read it. */
function isAmong(judges: Judge[]): Judge {
  return (cell) => {
    let verdict: boolean | BadCell | undefined;
    for (const judge of judges) {
      const own = judge(cell);
      if (own === true) return true;
      if (verdict !== false) verdict = own;
    }
    return verdict ?? false;
  };
}

/** The bound says whether cells are ordered as numbers, as times or as text. */
function compileOrder(column: Column, { operator, values: [bound] }: Test, mapping: MappingFile): Judge {
  const time = createTimeReader({ timezone: mapping.timezone ?? "UTC" })(bound);
  const [limit, read]: [unknown, (cell: unknown) => unknown] = PLAIN_NUMBER.test(String(bound))
    ? [Number(bound), (cell) => readQuantity(column, cell)]
    : typeof time === "number"
      ? [time, column.read.time]
      : [bound, (cell) => (typeof cell === "object" ? NO_SINGLE_VALUE : isMissing(cell) ? undefined : String(cell))];
  const test = { operator, values: [limit] } as Test;
  return (cell) => {
    const value = read(cell);
    return value instanceof BadCell ? value : passes(value, test);
  };
}

const negated =
  (judge: Judge): Judge =>
  (cell) => {
    const verdict = judge(cell);
    return verdict instanceof BadCell ? verdict : !verdict;
  };

/** Letter case counts only where the mapping itself tells two spellings apart. */
function isCaseSignificant(operand: Scalar, column: string, { events = [] }: MappingFile): boolean {
  const all = events.flatMap(conditionsOf).flatMap(([name, condition]) => (name === column ? testsOf(condition) : []));
  return all.some(({ values }) =>
    values.some((one) => one !== operand && String(one).toLowerCase() === String(operand).toLowerCase()),
  );
}

function compileTest(column: Column, test: Test, mapping: MappingFile): Judge {
  const { operator, values } = test;
  if (operator === "exists" || operator === "missing")
    return operator === "exists" ? column.read.exists : negated(column.read.exists);
  const holds =
    operator === "in" || operator === "not"
      ? isAmong(values.map((operand) => equals(column, operand, isCaseSignificant(operand, column.name, mapping))))
      : compileOrder(column, test, mapping);
  const holdsIfGiven: Judge = (cell) => cell !== undefined && holds(cell);
  return operator === "not" ? negated(holdsIfGiven) : holdsIfGiven;
}

/** Adds a warning where a test passes, and so yields an outcome, in a way that the mapping probably did not intend. */
function withDoubts(column: Column, { operator, values }: Test, judge: Judge): Judge {
  const isNotZero = operator === "not" && values.some((value) => asFlag(value) === false);
  if (!isNotZero && operator !== "exists") return judge;
  return (cell) => {
    if (isNotZero && isMissing(cell))
      column.doubt(
        "has missing cells, which pass not and so yield an outcome. Add exists: true to the condition if they should not.",
      );
    if (!isNotZero && asFlag(cell) === false && column.read.contents() === "flags")
      column.doubt(
        "holds flags, and false ones pass exists too. Name the column alone under when if only true ones should.",
      );
    return judge(cell);
  };
}

/** An unreadable cell does not matter in a row that another of the entry's tests rules out. */
export function compileCondition(template: EventTemplate, scope: Scope, mapping: MappingFile): Condition {
  const checks = conditionsOf(template).flatMap(([name, condition]) =>
    testsOf(condition).map((test) => {
      const column = scope.column(name);
      const judge = compileTest(column, test, mapping);
      const isAlone = template.type === "outcome" && testsOf(condition).length === 1;
      return { column, judge: isAlone ? withDoubts(column, test, judge) : judge };
    }),
  );
  if (typeof template.when === "string") {
    const column = scope.column(template.when);
    checks.push({ column, judge: column.read.isSet });
  }
  return (place, rowOnly) => {
    let doubt: Violation | undefined;
    for (const { column, judge } of checks) {
      if (rowOnly && isElementName(column.name)) continue;
      const cell = column.cellAt(place);
      const verdict = cell instanceof BadCell ? cell : judge(cell);
      if (verdict === false) return false;
      if (verdict !== true) doubt ??= faultIn([column.name], verdict, cell);
    }
    return doubt ?? true;
  };
}
