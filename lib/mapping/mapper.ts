import type { MappingFile } from "../../schemas/types/mapping.ts";
import { type Columns, openColumns, type RecordSource } from "./columns.ts";
import type { DraftRecord } from "./drafts.ts";
import { compileEventRecords } from "./event-records.ts";
import { compileTemplate } from "./templates.ts";

export interface Mapper extends Pick<Columns, "takeObservations"> {
  /** The events that one record yields. `admitRow` then checks them and links them to each other. */
  draftsOf: DraftRecord;
}

/** It knows nothing of files, so its records may as well be requests or messages. Without `events`, each is an event. */
export function compileMapping(mapping: MappingFile, source: RecordSource): Mapper {
  const columns = openColumns(source, mapping);
  const templates = mapping.events?.map((template, number) =>
    compileTemplate(template, number, mapping, columns, source),
  );
  if (!templates)
    return { draftsOf: compileEventRecords(mapping, columns, source), takeObservations: columns.takeObservations };
  const draftsOf = templates.reduce((before, next) => (cells) => before(cells).concat(next(cells)));
  return {
    draftsOf(cells) {
      columns.watch({ cells });
      return draftsOf(cells);
    },
    takeObservations: columns.takeObservations,
  };
}
