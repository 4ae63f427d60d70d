import type { Command } from "commander";
import { wasWithdrawn } from "../../jobs/datasets/withdrawn.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { count } from "../../lib/figures.ts";
import type { Manifest, VersionListing } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, commandLine, type SharedOptions, wholeNumber } from "../options.ts";
import { report, table } from "../output.ts";

const HEADINGS = ["revision", "as of", "examples", "positives"];

function cellsOf({ revision, as_of, rows, positives, expired_at }: Manifest, isWithdrawn = false): string[] {
  const perLabel = Object.entries(positives).map(([label, number]) => `${label} ${count(number)}`);
  return [
    String(revision),
    as_of,
    isWithdrawn ? "withdrawn" : expired_at ? "expired" : count(rows),
    perLabel.join(", "),
  ];
}

function describeVersions(versions: VersionListing[], options: SharedOptions): string {
  if (versions.length === 0)
    return `No dataset is declared. \`${commandLine(options, "init")}\` writes a configuration to start from.`;
  const rows = versions.map((version) => [
    datasetKey(version),
    version.owner,
    ...(version.latest ? cellsOf(version.latest) : ["none"]),
  ]);
  return table([["dataset", "owner", ...HEADINGS], ...rows]);
}

const describeRevisions = (manifests: Manifest[]): string =>
  manifests.length
    ? table([HEADINGS, ...manifests.map((manifest) => cellsOf(manifest, wasWithdrawn(manifest, manifests)))])
    : "It has not been built yet.";

export function addDatasets(program: Command): void {
  addCommand(program, "datasets [dataset]", "list datasets and versions, or the revisions of one such as feed@1")
    .option("--limit <number>", "how many revisions, newest first", wholeNumber(1, 9999), 100)
    .action(async (dataset: string | undefined, options: SharedOptions & { limit: number }) => {
      if (dataset === undefined) {
        const { datasets } = await withBackend(options, (backend) => backend.call("GET /v1/datasets"));
        return report(options, datasets, (versions) => describeVersions(versions, options));
      }
      const { revisions } = await withBackend(options, (backend) =>
        backend.call("GET /v1/datasets/:dataset/revisions", { params: { dataset }, query: { limit: options.limit } }),
      );
      report(options, revisions, describeRevisions);
    });
}
