/** A cell that cannot be read as the field it is mapped to. It is returned, not thrown: a file may hold millions. */
export class BadCell {
  readonly rule: string;

  constructor(rule: string) {
    this.rule = rule;
  }
}
