import { COPIED_TO_EXAMPLES, type ColumnKind, fieldColumn } from "../store/event-columns.ts";

/** A column of examples that is copied from the impression. */
export interface ExampleField {
  name: string;
  type: ColumnKind | "timestamp";
  nullable: boolean;
}

/** The first columns of every dataset, in order. */
export const EXAMPLE_FIELDS: readonly ExampleField[] = COPIED_TO_EXAMPLES.map((column) => {
  if (column === "id") return { name: "impression_id", type: "text", nullable: false };
  if (column === "event_time") return { name: "shown_at", type: "timestamp", nullable: false };
  return { name: column, type: fieldColumn(column).kind, nullable: column !== "item_id" };
});
