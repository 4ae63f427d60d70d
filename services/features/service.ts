import type { FastifyBaseLogger } from "fastify";
import { createUpdater, type Updater } from "../../jobs/online/update.ts";
import type { Project } from "../../lib/project/project.ts";
import { SECOND } from "../../lib/time/duration.ts";
import { createFeatureReader } from "./read.ts";
import { createReadLog } from "./read-log.ts";

export interface FeatureService {
  read: ReturnType<typeof createFeatureReader>;
  updater: Updater;
  /** Writes the log of reads. */
  flush(): Promise<void>;
}

export function createFeatureService(project: Project, logger: FastifyBaseLogger): FeatureService {
  const [updater, log] = [createUpdater(project), createReadLog(project)];
  let loggedAt = -Infinity;

  function onError(error: unknown): void {
    if (project.monotonic() - loggedAt < 10 * SECOND) return;
    loggedAt = project.monotonic();
    logger.error({ err: error }, "The online store does not answer, so features are falling back");
  }

  return {
    read: createFeatureReader(project, { log, want: updater.want, onError }),
    updater,
    async flush() {
      const lost = await log.flush();
      if (lost > 0) logger.warn(`${lost} fallbacks or requests came too fast to be logged. They are in the counts`);
    },
  };
}
