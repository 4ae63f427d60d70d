import type { EventTemplate } from "../../schemas/types/mapping.ts";
import { looseName } from "../tabular/names.ts";
import { givenFields, isElementName, listsOf, testedColumns } from "./mapping.ts";

// How the outcomes of a mapping relate to the impressions in the same row.

/** An outcome that names no impression takes the id of the one in its row. */
export const takesRowsImpression = (template: EventTemplate): boolean =>
  template.type === "outcome" && !givenFields(template).includes("impression_id");

/** Where a field's value comes from, as text that is equal for two templates that read the same cell or constant. */
function sourceOf(template: EventTemplate, field: string): string {
  const column = template.columns?.[field];
  if (column === undefined) return JSON.stringify({ constant: template.constants?.[field] });
  const names = [column].flat().map(String);
  return JSON.stringify([names.some(isElementName) ? listsOf(template).map(looseName) : [], names.map(looseName)]);
}

/**
 * Two templates that test the same column are taken to pick different rows, as in a log with an event a row. The same
 * goes for elements of a list, where each has its own time.
 */
function pickDifferentEvents(impression: EventTemplate, outcome: EventTemplate): boolean {
  const elementsHaveTimes = isElementName(String(impression.columns?.time));
  const tested = testedColumns(impression).filter((column) => elementsHaveTimes || !isElementName(column));
  return testedColumns(outcome).some((column) => tested.map(looseName).includes(looseName(column)));
}

function isFlagOf(impression: EventTemplate, outcome: EventTemplate): boolean {
  const namesOwnRow =
    outcome.columns?.impression_id !== undefined && sourceOf(outcome, "impression_id") === sourceOf(impression, "id");
  return (
    (takesRowsImpression(outcome) || namesOwnRow) &&
    !pickDifferentEvents(impression, outcome) &&
    sourceOf(outcome, "time") === sourceOf(impression, "time")
  );
}

/**
 * Whether every outcome of a mapping is a flag in the row of the impression, and has that impression's time. Whoever made
 * such a table has already waited for the outcomes, and it does not say when they came.
 */
export function hasOnlyFlags(template: EventTemplate, all: EventTemplate[]): boolean {
  const outcomes = all.filter(({ type }) => type === "outcome");
  return template.type === "impression" && outcomes.length > 0 && outcomes.every((one) => isFlagOf(template, one));
}
