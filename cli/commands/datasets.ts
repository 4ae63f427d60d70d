import type { Command } from "commander";
import type { VersionListing } from "../../jobs/datasets/catalog.ts";
import { wasWithdrawn } from "../../jobs/datasets/withdrawn.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import type { Manifest } from "../../lib/datasets/manifest.ts";
import { count } from "../../lib/figures.ts";
import { withBackend } from "../backend/connect.ts";
import { datasetPath } from "../backend/remote.ts";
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
      const path = dataset === undefined ? "/v1/datasets" : datasetPath(dataset, "revisions");
      const query = dataset === undefined ? {} : { limit: options.limit };
      const listing = await withBackend(options, (backend) =>
        backend.get<{ datasets: VersionListing[] } | { revisions: Manifest[] }>(path, query),
      );
      if ("datasets" in listing) report(options, listing.datasets, (versions) => describeVersions(versions, options));
      else report(options, listing.revisions, describeRevisions);
    });
}
