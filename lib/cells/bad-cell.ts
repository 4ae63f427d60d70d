import { show, type Violation } from "../json/schema-errors.ts";

/** A cell that cannot be read as what is asked of it. It is returned, not thrown: a file may hold millions. */
export class BadCell {
  readonly rule: string;

  constructor(rule: string) {
    this.rule = rule;
  }
}

export const faultIn = (path: string[], { rule }: BadCell, cell: unknown): Violation => ({
  path,
  rule,
  got: cell instanceof BadCell ? undefined : show(cell),
});
