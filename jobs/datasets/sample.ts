import {
  identifier,
  isIn,
  list,
  type Relation,
  type Sql,
  sql,
  subquery,
  tableNamed,
  unionAll,
} from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import {
  createExamplesTable,
  isInRevision,
  SAMPLE_SUFFIX,
  storedType,
  tablesOfVersion,
} from "../../lib/datasets/examples.ts";
import { hoursOfRevision, idOfManifest, type Revision } from "../../lib/datasets/revisions.ts";
import type { Project } from "../../lib/project/project.ts";
import { sampleShareOf } from "../../lib/retention/periods.ts";
import { formatDay } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";

// The long-term sample: the examples of a share of the users, copied as they are about to expire.

/** Chooses by user, or by impression without one. The hash is independent of `keep_negatives`, so the two weights multiply. */
const isChosen = (share: number): Sql =>
  sql`bitShiftRight(halfMD5(concat('sample ', ifNull(user_id, impression_id))), 11) < ${share * 2 ** 53}`;

/**
 * A version's sample can be in tables of several shapes: a feature is a number until its first value, and a release may copy
 * a new field to examples. A column that a table lacks, or has with another type, is read as missing.
 */
async function storedSample(db: Db, revision: Revision): Promise<Relation | undefined> {
  const shapes = await db.rows<{ table: string; types: Record<string, string> }>(sql`
    SELECT table, mapFromArrays(groupArray(name), groupArray(type)) AS types FROM system.columns
    WHERE database = currentDatabase() AND match(table, ${tablesOfVersion(revision, SAMPLE_SUFFIX).source})
    GROUP BY table`);
  const parts = shapes.map(({ table, types }) => {
    const values = revision.manifest.columns.map((column) =>
      types[column.name] === storedType(column)
        ? identifier(column.name)
        : sql`defaultValueOfTypeName(${storedType(column)}) AS ${identifier(column.name)}`,
    );
    return sql`SELECT _stored_on, _hour, _run, _mistyped, ${list(values)} FROM ${tableNamed(table)}`;
  });
  return parts.length ? subquery(unionAll(parts)) : undefined;
}

/** The chosen examples of some hours of a revision, apart from those that `sample` has. */
function chosenOf(revision: Revision, share: number, hours: Sql, sample?: Relation): Sql {
  const isNew = sample ? sql`impression_id NOT IN (SELECT impression_id FROM ${sample} WHERE ${hours})` : true;
  return sql`
    SELECT * REPLACE (weight / ${share} AS weight) FROM ${tableNamed(revision.table)}
    WHERE ${isInRevision(revision)} AND ${hours} AND ${isChosen(share)} AND ${isNew}`;
}

export async function addToSample(
  { store, config, clock }: Project,
  db: Db,
  revision: Revision,
  hours: number[],
): Promise<void> {
  const sampleShare = await sampleShareOf(db, config.retention);
  if (!sampleShare || hours.length === 0) return;
  const { manifest } = revision;
  const sample = tableNamed(await createExamplesTable(store, idOfManifest(manifest), manifest.columns, SAMPLE_SUFFIX));
  await db.run(sql`
    INSERT INTO ${sample} SELECT * REPLACE (${formatDay(clock())} AS _stored_on, '' AS _run)
    FROM (${chosenOf(revision, sampleShare, isIn(sql`_hour`, hours), await storedSample(db, revision))})`);
}

/** The sample of what has expired, and the same share of what the revision holds. */
export async function sampleOf({ config }: Project, db: Db, revision: Revision): Promise<Relation> {
  const [sample, share] = [await storedSample(db, revision), await sampleShareOf(db, config.retention)];
  const hours = await db.column<number>(sql`SELECT hour FROM ${hoursOfRevision(revision)}`);
  const parts = [
    ...(sample ? [sql`SELECT * FROM ${sample}`] : []),
    ...(share ? [chosenOf(revision, share, isIn(sql`_hour`, hours), sample)] : []),
  ];
  if (parts.length === 0)
    throw new UserError("not_found", "There is no sample. Set retention.sample.share, such as to 0.01.");
  return subquery(unionAll(parts));
}
