import { availableParallelism } from "node:os";
import { join } from "node:path";
import type { Piscina } from "piscina";
import type { Config } from "../../lib/config/config.ts";
import { PACKAGE } from "../../lib/invocation.ts";
import { once } from "../../lib/once.ts";
import type { Project } from "../../lib/project/project.ts";
import type { TeamSchemaEntry } from "../../schemas/types/config.ts";
import { createChunkMapper, type Mapped, type Setup, type Task } from "./map-chunk.ts";

/** Functions cannot be sent to a thread, so it gets what they are made from. */
export interface ThreadSetup {
  setup: Setup;
  config: Config;
  teamSchemas: TeamSchemaEntry[];
  secret: string;
}

export interface Pool {
  map(task: Task): Promise<Mapped>;
  /** How many tasks keep every thread busy. */
  capacity: number;
  close(): Promise<void>;
}

/** Node cannot load TypeScript in a thread, so this is the built file, even when tests run the source. */
const THREAD_FILE = join(PACKAGE, "dist", "jobs", "import", "thread.js");
/** The engine, which takes the events from one connection, keeps up with no more. */
const MAX_THREADS = 8;
/** With less text than this, starting threads and warming them up takes longer than they save. */
const CHARACTERS_WITHOUT_THREADS = 6 * 2 ** 20;

/** `bytes` is the size of the files, which may be compressed. */
export function openPool(project: Project, setup: Setup, bytes: number): Pool {
  const { config, secret } = project;
  const threads = Math.min(availableParallelism(), MAX_THREADS);
  const mapHere = createChunkMapper(setup, project);
  let [characters, isStarted] = [0, false];
  const started = once(async (): Promise<Piscina<Task, Mapped>> => {
    const { Piscina } = await import("piscina");
    const workerData: ThreadSetup = {
      setup,
      config: { ...config, teamSchemas: [] },
      teamSchemas: config.teamSchemas.map(({ entry }) => entry),
      secret,
    };
    return new Piscina({
      filename: THREAD_FILE,
      minThreads: threads,
      maxThreads: threads,
      // A thread has its next task at hand when it ends one.
      concurrentTasksPerWorker: 2,
      // With this much room, the garbage collector rarely finds a chunk's rows still in use, and so need not copy them.
      resourceLimits: { maxYoungGenerationSizeMb: 96 },
      recordTiming: false,
      execArgv: [],
      workerData,
    });
  });
  return {
    capacity: 3 * threads,
    async map(task) {
      characters += task.chunk.text.length;
      isStarted ||= Math.max(bytes, characters) > CHARACTERS_WITHOUT_THREADS;
      return isStarted ? (await started()).run(task) : mapHere(task);
    },
    async close() {
      if (isStarted) await (await started()).destroy();
    },
  };
}
