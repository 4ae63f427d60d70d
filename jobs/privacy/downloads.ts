import type { Db } from "../../lib/clickhouse/store.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { readPulls } from "../../lib/datasets/pulls.ts";
import { builtVersions, liveRevisions, revisionKey } from "../../lib/datasets/revisions.ts";
import type { Receipt } from "../../schemas/types/api.ts";

/** Adds to each receipt the revisions that were pulled and had, or may have had, rows of its people. */
export async function addDownloads(db: Db, receipts: Receipt[]): Promise<void> {
  for (const version of await builtVersions(db)) {
    const [dataset, pulls] = [datasetKey(version), await readPulls(db, version)];
    for (const { manifest, format } of await liveRevisions(db, version)) {
      const { revision, altered } = manifest;
      const own = pulls.filter((pull) => pull.revision === revision);
      for (const { id, revisions, downloads } of receipts) {
        const lostThem = revisions.includes(revisionKey(manifest)) || altered.some(({ erasure }) => erasure === id);
        if (lostThem && !format && own.length === 0)
          downloads.push({ dataset, revision, sample: false, pulled_by: [], last_pulled_at: null, held_them: false });
        for (const pull of own) {
          if (lostThem || pull.sample || altered.some(({ by }) => by === "retention"))
            downloads.push({ dataset, ...pull, held_them: lostThem && !pull.sample });
        }
      }
    }
  }
}
