import type { Db } from "../../lib/clickhouse/store.ts";
import { type Dataset, datasetKey } from "../../lib/config/dataset.ts";
import { listExampleTables, SAMPLE_SUFFIX, tablesOfVersion } from "../../lib/datasets/examples.ts";
import { readPulls } from "../../lib/datasets/pulls.ts";
import {
  hasOnlyFlawedRevisions,
  idOfManifest,
  liveRevisions,
  type Revision,
  readLastBuilt,
} from "../../lib/datasets/revisions.ts";
import { canonicalJson, isObject, ownValue } from "../../lib/json/canonical.ts";
import type { Project } from "../../lib/project/project.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Manifest } from "../../schemas/types/api.ts";
import { withHashedUsers } from "../join/version.ts";
import { amend } from "./amend.ts";

// A version has one meaning. Once it is built, a changed definition is refused: by a build, and before that by `check`
// and `serve`, so that rankers are never served a feature that means something else than it did in training.

/** A line for each setting that differs, under the name that it has in the configuration. */
function differences(before: unknown, after: unknown, path: string[]): string[] {
  // Stored user ids are hashes, and showing one would tell the caller the hash of any id.
  const namesUsers = path.slice(-2).join(".") === "where.user_id";
  if (isObject(before) && isObject(after) && !namesUsers) {
    return Object.keys({ ...before, ...after }).flatMap((name) =>
      differences(ownValue(before, name), ownValue(after, name), [...path, name]),
    );
  }
  if (canonicalJson(before ?? null) === canonicalJson(after ?? null)) return [];
  const setting = path
    .join(".")
    .replace(/\.stale_after$/, ".freshness.target")
    .replace(".source.", ".");
  const shown = (value: unknown): string =>
    value === undefined ? "(none)" : JSON.stringify(value, (name, member) => (name === "user_id" ? "…" : member));
  return [`  ${setting}: ${namesUsers ? "other users" : `${shown(before)} -> ${shown(after)}`}`];
}

function changesFrom({ manifest, featureTypes }: Revision, { definition, declaredTypes }: Dataset): string[] {
  const retyped = Object.entries(featureTypes).flatMap(([name, built]) =>
    differences(built, ownValue(declaredTypes, name) ?? built, ["features", name, "type"]),
  );
  return [...differences(manifest.definition, definition, []), ...retyped];
}

/** A version may be corrected in place if it was never pulled, its builds had dead columns, and it has no long-term sample. */
async function mayBeCorrected(db: Db, dataset: Dataset, last: Revision): Promise<boolean> {
  if ((await readPulls(db, dataset)).length > 0 || !(await hasOnlyFlawedRevisions(db, dataset))) return false;
  return !(await listExampleTables(db)).some((table) => tablesOfVersion(last, SAMPLE_SUFFIX).test(table));
}

async function compare(
  db: Db,
  dataset: Dataset,
  last?: Revision,
): Promise<{ isCorrection: boolean; conflict?: string }> {
  const changes = last ? changesFrom(last, dataset) : [];
  if (!last || changes.length === 0) return { isCorrection: false };
  if (await mayBeCorrected(db, dataset, last)) return { isCorrection: true };
  const conflict = [
    `${datasetKey(dataset)} was built with another definition, and a version never changes:`,
    ...changes,
    `Undo the change, or give it a new version, such as version: ${dataset.version + 1}.`,
  ].join("\n");
  return { isCorrection: false, conflict };
}

/**
 * Refuses a change from the `last` revision built, unless the version may be corrected in place. Gives true for a
 * correction.
 */
export async function checkDefinition(db: Db, dataset: Dataset, last?: Revision): Promise<boolean> {
  const { isCorrection, conflict } = await compare(db, dataset, last);
  if (conflict) throw new UserError("conflict", conflict);
  return isCorrection;
}

/** A message for each of the declared datasets that a build would refuse as changed. */
export function findConflicts({ store, hashUser }: Project, datasets: Dataset[]): Promise<string[]> {
  return store.use("check", async (db) => {
    const conflicts: string[] = [];
    for (const dataset of datasets) {
      const { conflict } = await compare(db, withHashedUsers(dataset, hashUser), await readLastBuilt(db, dataset));
      if (conflict) conflicts.push(conflict);
    }
    return conflicts;
  });
}

/** After a correction, the earlier revisions can no longer be pulled. Retention then deletes their rows. */
export async function withdrawBefore(db: Db, corrected: Manifest): Promise<void> {
  for (const { manifest } of await liveRevisions(db, idOfManifest(corrected)))
    if (manifest.revision < corrected.revision) await amend(db, manifest, { expired_at: corrected.built_at });
}
