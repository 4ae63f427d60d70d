import type { EventTemplate } from "../../schemas/types/mapping.ts";
import { BadCell, faultIn } from "../cells/bad-cell.ts";
import { type List, readList } from "../cells/lists.ts";
import { isHollow, isMissingText } from "../cells/missing.ts";
import { show, type Violation } from "../json/schema-errors.ts";
import { once } from "../once.ts";
import type { Place, Scope } from "./columns.ts";
import { compilePattern, listsOf } from "./mapping.ts";

/** The places of a record's elements, or why its list cannot be read. */
export type ReadElements = (cells: unknown) => Place[] | Violation;

/** Lists of unequal length are refused, since nothing says which elements belong together. */
function zip(names: string[], lists: List[]): unknown[] | Violation {
  const lengths = lists.map(({ elements }) => elements.length);
  const odd = lengths.findIndex((length) => length !== lengths[0]);
  if (odd >= 0)
    return {
      path: names.slice(odd, odd + 1),
      rule: `has a length of ${lengths[odd]}, and ${names[0]} of ${lengths[0]}: they must be equal`,
    };
  return (lists[0]?.elements ?? []).map((_, index) =>
    Object.fromEntries(names.map((name, at) => [name, lists[at]?.elements[index]])),
  );
}

export function compileElements(template: EventTemplate, rows: Scope): ReadElements {
  const names = listsOf(template);
  const columns = names.map((name) => rows.column(name));
  const pattern = template.pattern === undefined ? undefined : compilePattern(template.pattern);

  function elementsOf(cells: unknown, asSpelt: boolean): List | Violation {
    const lists: List[] = [];
    for (const column of columns) {
      const cell = column.cellAt({ cells });
      const list = cell instanceof BadCell ? cell : readList(cell, template.separator, asSpelt);
      if (list instanceof BadCell) return faultIn([column.name], list, cell);
      lists.push(list);
    }
    const elements = Array.isArray(template.each) ? zip(names, lists) : (lists[0]?.elements ?? []);
    return Array.isArray(elements) ? { elements, isUntyped: lists.some((list) => list.isUntyped) } : elements;
  }

  return (cells) => {
    const list = elementsOf(cells, false);
    if (!("elements" in list)) return list;
    const { elements, isUntyped } = list;
    const spelt = once(() => (elementsOf(cells, true) as List).elements);
    const places: Place[] = [];
    for (const [index, element] of elements.entries()) {
      // SQL's array_agg gives [null] where there was nothing to gather.
      if (element === "" || isHollow(element) || (isUntyped && isMissingText(String(element)))) continue;
      const match = pattern?.exec(String(element));
      if (match === null)
        return { path: names, rule: "has an element that does not match the pattern", got: show(element) };
      // A group that took no part in the match is missing, and not misspelt.
      const groups = match?.groups;
      for (const name in groups) groups[name] ??= "";
      places.push({ cells, element, index, groups, isUntyped, speltElement: () => spelt()[index] });
    }
    return places;
  };
}
