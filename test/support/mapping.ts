import { parseConfig } from "../../lib/config/config.ts";
import { sentence } from "../../lib/json/schema-errors.ts";
import { compileMapping } from "../../lib/mapping/mapper.ts";
import { parseMapping } from "../../lib/mapping/mapping.ts";
import { admitRow } from "../../lib/mapping/row-events.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import { LATER } from "./events.ts";

const DOOR = { config: parseConfig({ name: "joinery.yaml", text: "{}" }), hashUser: String };
const DELIVERY = {
  now: LATER,
  producer: "test",
  allowedTypes: EVENT_TYPES,
  consent: true,
  correction: 0,
  bytes: Infinity,
  imported: true,
};

/** Maps records without a file or a store. For each it gives the events, or the reason why it is rejected. */
export function mapRecords(mapping, records, source = { sample: () => records }) {
  const { draftsOf } = compileMapping(parseMapping({ name: "mapping.yaml", text: JSON.stringify(mapping) }), {
    name: "log",
    ...source,
  });
  return records.map((record) => {
    const { admitted, rejection } = admitRow(draftsOf(record), DELIVERY, DOOR);
    return rejection ? sentence(rejection) : admitted.map(({ draft }) => draft.event);
  });
}
