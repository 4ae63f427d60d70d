import type { Db } from "../../lib/clickhouse/store.ts";
import { type Dataset, type DatasetId, datasetKey } from "../../lib/config/dataset.ts";
import { builtVersions, type Revision, readManifests, readRevision } from "../../lib/datasets/revisions.ts";
import { invocation } from "../../lib/invocation.ts";
import { MIN_JUMP } from "../../lib/time/leaps.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Manifest, VersionListing } from "../../schemas/types/api.ts";

/** A dataset as a user names it. Without a version it must have only one. */
export interface DatasetName {
  name: string;
  version?: number;
}

export function parseDatasetName(text: string): DatasetName {
  const [, name, version] = /^([^@]+)(?:@(\d{1,5}))?$/.exec(text) ?? [];
  if (!name) throw new UserError("invalid", `Name a dataset and its version, such as feed@1; got "${text}"`);
  return { name, version: version === undefined ? undefined : Number(version) };
}

/** A bare name never means the newest version: a script would then change its labels without being edited. */
export function choose<Known extends DatasetId>(known: readonly Known[], { name, version }: DatasetName): Known {
  const found = known.filter((id) => id.name === name && (version ?? id.version) === id.version);
  if (found.length > 1) throw new UserError("invalid", `Say which version: ${found.map(datasetKey).join(" or ")}`);
  if (found[0]) return found[0];
  const others = known.length ? `There is: ${known.map(datasetKey).join(", ")}.` : "None is declared.";
  throw new UserError(
    "not_found",
    `There is no dataset ${version === undefined ? name : datasetKey({ name, version })}. ${others} ` +
      `Datasets are declared in joinery.yaml; \`${invocation()} init\` writes one to start from.`,
  );
}

async function knownVersions(db: Db, configured: readonly Dataset[]): Promise<DatasetId[]> {
  const all = new Map([...(await builtVersions(db)), ...configured].map((id) => [datasetKey(id), id]));
  return [...all.values()].sort((a, b) => (a.name === b.name ? a.version - b.version : a.name < b.name ? -1 : 1));
}

export async function listVersions(db: Db, configured: readonly Dataset[]): Promise<VersionListing[]> {
  const listings: VersionListing[] = [];
  for (const { name, version } of await knownVersions(db, configured)) {
    const declared = configured.find((dataset) => dataset.name === name && dataset.version === version);
    const latest = (await readRevision(db, { name, version }))?.manifest ?? null;
    listings.push({ name, version, owner: (declared ?? latest)?.owner ?? "", configured: Boolean(declared), latest });
  }
  return listings;
}

export async function listRevisions(
  db: Db,
  configured: readonly Dataset[],
  name: DatasetName,
  limit: number,
): Promise<Manifest[]> {
  return readManifests(db, choose(await knownVersions(db, configured), name), limit);
}

/** The latest, unless a number is given. */
export async function findRevision(
  db: Db,
  configured: readonly Dataset[],
  name: DatasetName,
  number?: number,
): Promise<Revision> {
  const id = choose(await knownVersions(db, configured), name);
  const revision = await readRevision(db, id, number);
  if (revision) return revision;
  const key = datasetKey(id);
  const latest = (await readRevision(db, id))?.manifest.revision;
  throw new UserError(
    "not_found",
    latest
      ? `${key} has no revision ${number}; the latest is ${latest}.`
      : `${key} has not been built. Run: ${invocation()} build ${key}`,
  );
}

/** Refuses a revision built while the clock ran ahead: it treated open windows as closed, so some negatives may be false. */
export function unlessFromTheFuture(revision: Revision, now: number): Revision {
  const { revision: number, as_of } = revision.manifest;
  if (Date.parse(as_of) <= now + MIN_JUMP) return revision;
  throw new UserError(
    "conflict",
    `Revision ${number} is as of ${as_of}, which is in the future. If this machine's clock is right now, ` +
      "it was ahead during that build and the labels may be wrong. Build again, or name the revision by its number.",
  );
}

export function unlessExpired(revision: Revision): Revision {
  const { revision: number, expired_at } = revision.manifest;
  if (!expired_at) return revision;
  throw new UserError(
    "not_found",
    `Revision ${number} was never pulled. It was superseded or corrected, and removed at ${expired_at}. Pull a later one.`,
  );
}
