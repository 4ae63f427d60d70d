import { isDeepStrictEqual } from "node:util";
import { predictionFor, sortOutCopies } from "./events.ts";

const content = ({ received_at, at, open_ended, ...said }) => JSON.parse(JSON.stringify(said));

/** An impression's model is its own, or else that of the prediction that it joins. */
export const modelOf = (event, events) =>
  event.model_version ??
  (event.type === "impression" ? predictionFor(event, events).prediction?.model_version : undefined);

/** The counts over the deliveries that `include` picks. It gets each of them, and all the events. */
export function expectedHealth(deliveries, include = () => true) {
  const { events, copies } = sortOutCopies(deliveries);
  const of = (type) => events.filter((event) => event.type === type && include(event, events));
  const duplicates = copies.filter(({ copy }) => include(copy, events));
  const isMatched = (acted) => events.some((event) => event.type === "impression" && event.id === acted.impression_id);
  return {
    impressions: of("impression").length,
    predictions: of("prediction").length,
    outcomes: of("outcome").length,
    attributes: of("attribute").length,
    duplicates: duplicates.length,
    conflicts: duplicates.filter(({ copy, winner }) => !isDeepStrictEqual(content(copy), content(winner))).length,
    outcomes_unmatched: of("outcome").filter((acted) => !isMatched(acted)).length,
    outcomes_without_id: of("outcome").filter((acted) => !acted.impression_id).length,
    impressions_without_prediction: of("impression").filter((shown) => !predictionFor(shown, events).prediction).length,
    impressions_with_several_models: of("impression").filter((shown) => predictionFor(shown, events).models > 1).length,
  };
}
