import type { Command } from "commander";
import { LEFT_OUT } from "../../lib/datasets/manifest.ts";
import { count, percent, plural } from "../../lib/figures.ts";
import type { LeftOutReason, Manifest } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, commandLine, type SharedOptions, wholeNumber } from "../options.ts";
import { report, warn } from "../output.ts";

export const revisionName = ({ dataset, version, revision }: Manifest): string =>
  `${dataset}@${version} revision ${revision}`;

export function describeManifest(manifest: Manifest): string {
  const { rows, positives, left_out, labels_changed, mistyped_values, empty_because, rebuilt_because } = manifest;
  const built = `Built ${revisionName(manifest)} as of ${manifest.as_of}: ${plural(rows, "example")}`;
  if (empty_because) return `${built}\n${empty_because}`;
  const nonZero = (counts: object): [string, number][] => Object.entries(counts).filter(([, number]) => number > 0);
  return [
    built,
    ...Object.entries(positives).map(
      ([label, number]) => `  ${label}: ${plural(number, "positive")} (${percent(number / rows)})`,
    ),
    ...nonZero(labels_changed).map(
      ([label, number]) => `  ${label}: ${plural(number, "label")} changed since the last revision`,
    ),
    ...nonZero(mistyped_values).map(
      ([feature, number]) => `  ${feature}: null in ${plural(number, "example")} whose value had another type`,
    ),
    ...nonZero(left_out).map(([reason, number]) => `  left out: ${count(number)} ${LEFT_OUT[reason as LeftOutReason]}`),
    ...(rebuilt_because ? [`  Every hour was computed again. ${rebuilt_because}`] : []),
  ].join("\n");
}

/** Says what may make a revision unfit to train on: constant labels or features, and alerts over its span. */
export function warnAbout(manifest: Manifest, options: SharedOptions): void {
  for (const warning of manifest.warnings) warn(`Warning: ${warning}`);
  for (const { id, summary, from, to, excluded } of manifest.alerts) {
    if (excluded) continue;
    warn(`Warning: ${revisionName(manifest)} spans alert ${id} (from ${from}${to ? ` to ${to}` : ""}). ${summary}`);
    warn(
      `  Its examples may be wrong. \`${commandLine(options, "alerts list --all")}\` gives the entry that excludes them.`,
    );
  }
}

export function addBuild(program: Command): void {
  addCommand(program, "build <dataset>", "build the next revision of a dataset, such as feed@1")
    .option("--as-of <time>", "see only the events received by then (default: now)")
    .option(
      "--position <batch>",
      "and only those stored up to this batch; a manifest's as_of and position reproduce its build",
      wholeNumber(0, 1e15 - 1),
    )
    .action(async (dataset: string, options: SharedOptions & { asOf?: string; position?: number }) => {
      const manifest = await withBackend(options, (backend, onProgress) =>
        backend.call("POST /v1/datasets/:dataset/revisions", {
          params: { dataset },
          query: { as_of: options.asOf, position: options.position },
          body: { config: backend.readConfig?.() },
          onProgress,
        }),
      );
      warnAbout(manifest, options);
      report(options, manifest, describeManifest);
    });
}
