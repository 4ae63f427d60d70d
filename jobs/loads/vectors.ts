import { appendFile, open } from "node:fs/promises";
import { join } from "node:path";
import { isIn, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Vector } from "../../lib/features/managed-sources.ts";
import { checkpoint } from "../../lib/features/offline/history.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import { plural } from "../../lib/figures.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { contentOf, type Load } from "../../lib/store/loads.ts";
import { type Cursor, changedSince, currentView, isPurgedSince, type ReadView } from "../../lib/store/read-view.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { LoadReport } from "../../schemas/types/api.ts";
import { CHECKPOINT_LAG } from "../online/reload.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { budgetOf } from "./budget.ts";
import { openEndpoint } from "./endpoint.ts";
import { track } from "./runs.ts";
import { ConcurrentLoad, latestLoad, stageOnDisk, stageRows, stageWrites, switchIn } from "./switch.ts";
import { inputsOf, stageInputs, trafficOf } from "./vector-inputs.ts";
import { asOfAfter, untilNow, writeVectors } from "./vector-writes.ts";

// A run of vectors has three steps: plan, call the endpoint, and switch the result in. The calls may take hours, so
// during them the run holds only files, and no connection or temporary table.

type Kind = "rebuild" | "partial" | "new";

interface Job {
  project: Project;
  vector: Vector;
  kind: Kind;
  view: ReadView;
  moment: number;
  previous?: Load;
  keys: Sql;
  files: Record<"entities" | "requests" | "vectors", string>;
}

/** Another process may switch in a run of its own, and hours of computing should not be lost to that. */
const SWITCH_TRIES = 5;

async function* linesOf(file: string, size: number): AsyncGenerator<string[]> {
  const lines: string[] = [];
  for await (const line of (await open(file)).readLines()) if (lines.push(line) >= size) yield lines.splice(0);
  if (lines.length) yield lines;
}

/** Writes a file of all entities, and one of the requests that the budget allows, for the most shown entities first. */
async function plan(
  db: Db,
  { vector, kind, view, moment, previous, keys, files }: Job,
): Promise<{ due: number; asked: number }> {
  const reader = openReader(db, view, moment);
  if (kind !== "new")
    for (const { source } of inputsOf(vector)) await checkpoint(reader, source, moment - CHECKPOINT_LAG);
  const inputs = await stageInputs(reader, vector, moment, keys);
  await db.exportTo(files.entities, sql`SELECT key, hash FROM ${inputs}`, "Native");
  const isDue =
    previous && kind === "partial"
      ? sql`(key, hash) NOT IN (SELECT key, kept FROM ${contentOf(view, untilNow(previous), sql`inputs_ref`, keys)})`
      : sql`true`;
  const { due } = await db.one<{ due: number }>(sql`SELECT count() AS due FROM ${inputs} WHERE ${isDue}`);
  const asked = kind === "rebuild" ? due : Math.min(due, vector.settings.budget);
  const order =
    asked < due
      ? sql`LEFT JOIN ${trafficOf(reader, vector, moment)} USING key ORDER BY shown DESC, key LIMIT ${asked}`
      : sql``;
  await db.exportTo(
    files.requests,
    sql`SELECT request FROM (SELECT * FROM ${inputs} WHERE ${isDue}) ${order}`,
    "JSONEachRow",
  );
  if (await isPurgedSince(db, view))
    throw new UserError("unavailable", "Events were erased or expired meanwhile. Try again.");
  return { due, asked };
}

async function switchVectors(db: Db, job: Job, model: string, failure?: string): Promise<LoadReport> {
  const { project, vector, kind, moment, files } = job;
  const rows = await stageRows(project, db, linesOf(files.vectors, 20));
  const entities = await stageOnDisk(db, "entities_then", sql`SELECT '' AS key, '' AS hash LIMIT 0`);
  await db.importFrom(files.entities, entities);
  // Other runs go on during a rebuild, so compare with the vectors as they are now, and not as they were at the plan.
  async function attempt(): Promise<LoadReport> {
    const view = await currentView(db);
    const [previous, writes] = [await latestLoad(db, view, vector), await stageWrites(db)];
    const changesModel = previous !== undefined && previous.model_version !== model;
    if (changesModel && kind !== "rebuild") throw new UserError("conflict", "A rebuild changed the model meanwhile.");
    const computed = { view, vector, kind, moment, entities, rows, previous, changesModel };
    const { left, oldest, ...counts } = await writeVectors(db, computed, writes);
    if (left > 0)
      throw new UserError(
        "invalid",
        `The model ${model} has no vector for ${plural(left, "key")} that the old one has. ${failure}`,
      );
    const draft = { kind, as_of: asOfAfter(computed), dated: moment, oldest, keys: counts.keys, model_version: model };
    const { batch: version, known_at } = await switchIn(project, db, vector, view, writes, draft, job.view.position);
    const times = { as_of: formatTime(draft.as_of), known_at: formatTime(known_at) };
    return {
      source: vector.name,
      version,
      ...times,
      ...counts,
      unchanged: counts.keys - counts.changed,
      model_version: model,
    };
  }
  for (let tries = 1; ; tries++) {
    try {
      return await project.store.withMutex(`switch ${vector.name}`, () => db.withScope(attempt));
    } catch (error) {
      if (!(error instanceof ConcurrentLoad) || tries === SWITCH_TRIES) throw error;
    }
  }
}

async function run(begun: Omit<Job, "files">, folder: string, onProgress: OnProgress): Promise<LoadReport> {
  const { project, vector, kind, previous } = begun;
  const files = {
    entities: join(folder, "entities.native.zst"),
    requests: join(folder, "requests"),
    vectors: join(folder, "vectors"),
  };
  const job = { ...begun, files };
  const inStore = <Result>(work: (db: Db) => Promise<Result>): Promise<Result> =>
    kind === "new"
      ? project.store.use("loads", work)
      : budgetOf(project).inSlot(() => project.store.use("loads", work));
  const { due, asked } = await inStore((db) => plan(db, job));

  const endpoint = openEndpoint(project, vector, kind === "rebuild" ? undefined : previous?.model_version);
  let [done, computed] = [0, 0];
  for (const file of [files.requests, files.vectors]) await appendFile(file, "");
  for await (const lines of linesOf(files.requests, vector.settings.batch)) {
    onProgress({ step: "Computing vectors", done, total: asked });
    const rows = await endpoint.compute(lines.map((line) => JSON.parse(line).request));
    await appendFile(files.vectors, rows.map((row) => `${row}\n`).join(""));
    [done, computed] = [done + lines.length, computed + rows.length];
  }
  const { failure, model = previous?.model_version ?? "" } = endpoint;
  if (failure && !endpoint.hasAnswered && kind !== "partial") throw new UserError("unavailable", failure);
  const report = await inStore((db) => switchVectors(db, job, model, failure));
  return { ...report, failed: asked - computed, failure, waiting: due - asked };
}

type State = Pick<Job, "view" | "moment" | "previous">;

async function stateOf(project: Project, vector: Vector): Promise<State> {
  const { asOf: moment, ...view } = await settleUpToNow(project);
  return { view, moment, previous: await project.store.use("loads", (db) => latestLoad(db, view, vector)) };
}

function start(
  project: Project,
  vector: Vector,
  kind: Kind,
  state: State,
  keys: Sql,
  onProgress: OnProgress = () => {},
): Promise<LoadReport> {
  return track(project, vector, kind, onProgress, (folder, report) =>
    run({ project, vector, kind, ...state, keys }, folder, report),
  );
}

/** Computes every vector, or with `partial` only those whose inputs have changed. The first run is always a rebuild. */
export async function computeVectors(
  project: Project,
  vector: Vector,
  wanted: "rebuild" | "partial",
  onProgress?: OnProgress,
): Promise<LoadReport> {
  const kindFor = ({ previous }: State): Kind => (previous?.model_version ? wanted : "rebuild");
  // The kind is decided again once the mutex is held, since the first rebuild may have finished during the wait.
  return project.store.withMutex(`${kindFor(await stateOf(project, vector))} ${vector.name}`, async () => {
    const state = await stateOf(project, vector);
    return start(project, vector, kindFor(state), state, sql`true`, onProgress);
  });
}

/**
 * Returns a function that computes vectors for the entities that have got their first attributes since its last call.
 */
export function watchForNew(project: Project, vector: Vector): () => Promise<LoadReport | undefined> {
  let [cursor, rebuilt]: [Cursor?, number?] = [];
  return async () => {
    const state = await stateOf(project, vector);
    const { view, moment, previous } = state;
    if (!previous) return undefined;
    const keys = await project.store.use("loads", async (db) => {
      // A rebuild knows nothing of the entities that came while it ran.
      const rebuild = (await latestLoad(db, view, vector, sql`kind = 'rebuild'`)) ?? previous;
      if (!cursor || rebuild.batch !== rebuilt)
        [cursor, rebuilt] = [{ position: rebuild.batch, asOf: rebuild.dated - 1 }, rebuild.batch];
      const touched = await db.stage(
        "touched",
        sql`
          SELECT DISTINCT key FROM ${changedSince(cursor, view, "attribute")}
          WHERE entity = ${vector.entity} AND ${vector.settings.attributes.length > 0}
            AND arrayExists(name -> JSONExtractRaw(values, name) NOT IN ('', 'null'), CAST(${vector.settings.attributes}, 'Array(String)'))`,
      );
      if ((await db.rows(sql`SELECT 1 FROM ${touched} LIMIT 1`)).length === 0) return [];
      const served = contentOf(view, untilNow(previous), sql`0`, sql`key IN (SELECT key FROM ${touched})`);
      return db.column<string>(
        sql`SELECT key FROM ${touched} WHERE key NOT IN (SELECT key FROM ${served}) LIMIT ${vector.settings.budget}`,
      );
    });
    const compute = (): Promise<LoadReport> =>
      previous.model_version
        ? start(project, vector, "new", state, isIn(sql`key`, keys))
        : computeVectors(project, vector, "partial");
    const report = keys.length ? await compute() : undefined;
    cursor = { position: view.position, asOf: moment - 1 };
    return report;
  };
}
