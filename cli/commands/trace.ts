import type { Command } from "commander";
import { roughDuration } from "../../lib/time/duration.ts";
import { UserError } from "../../lib/user-error.ts";
import type { DatasetTrace, EventView, Trace } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import type { Backend } from "../backend/remote.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { report } from "../output.ts";
import { spellingsOf } from "../pasted.ts";

function describeEvent(
  heading: string,
  { type, id, event_time, device_time, received_at, ...fields }: EventView,
): string {
  return [
    `${heading} ${id}`,
    `happened ${event_time}, by the device's clock ${device_time}, received ${received_at}`,
    JSON.stringify(fields),
  ].join("\n  ");
}

function describeDataset({ dataset, is_example, reason, labels, moment, features, published }: DatasetTrace): string {
  const inRevision = Object.entries(published?.labels ?? {}).map(([name, label]) => `${name} = ${label}`);
  return [
    `${dataset}: ${is_example ? "an example" : "not an example"}. ${reason}`,
    ...Object.entries(labels).map(
      ([name, label]) => `${name} ${is_example ? "=" : "would be"} ${label.label}. ${label.reason}`,
    ),
    ...Object.entries(features).map(([name, { value, age_ms, stale }]) => {
      const age = age_ms === null ? "not known" : `${roughDuration(age_ms)} old${stale ? " and stale" : ""}`;
      return `${name} = ${JSON.stringify(value)}, ${age} at ${moment}`;
    }),
    published
      ? `Revision ${published.revision} ${published.labels ? `has ${inRevision.join(", ")}` : "does not hold it"}.`
      : "It has not been built.",
  ].join("\n  ");
}

function describeTrace({
  impression,
  prediction,
  other_predictions,
  outcomes,
  copies,
  rejected,
  truncated,
  datasets,
}: Trace): string {
  return [
    prediction ? describeEvent("Prediction", prediction) : "No prediction is joined to it.",
    ...other_predictions.map((other) => describeEvent("Not joined: prediction", other)),
    impression ? describeEvent("Impression", impression) : "The impression is not in the store.",
    ...outcomes.map((outcome) => describeEvent("Outcome", outcome)),
    ...copies.map(
      ({ conflict, type, id, received_at }) =>
        `${conflict ? "A conflicting" : "A"} copy of ${type} ${id} came at ${received_at}.`,
    ),
    ...rejected.map(({ type, id, received_at, message }) => `Rejected at ${received_at}: ${type} ${id}. ${message}`),
    ...(truncated ? ["Only the first events of each kind are listed. The labels use all of them."] : []),
    ...datasets.map(describeDataset),
  ].join("\n\n");
}

/** The trace of the first of the ids that is known. */
function findTrace(backend: Backend, [impression_id = "", ...others]: string[]): Promise<Trace> {
  return backend.call("GET /v1/trace", { query: { impression_id } }).catch((error) => {
    if (others.length > 0 && error instanceof UserError && error.code === "not_found")
      return findTrace(backend, others);
    throw error;
  });
}

export function addTrace(program: Command): void {
  addCommand(
    program,
    "trace <impression_id>",
    "show what the model saw, what happened next, and why each dataset labels it so",
  ).action(async (id: string, options: SharedOptions) => {
    report(options, await withBackend(options, (backend) => findTrace(backend, spellingsOf(id))), describeTrace);
  });
}
