import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { evaluateCounts, evaluateFields } from "../alerts/evaluate.ts";
import { updateFields } from "../health/fields.ts";
import { updateHealth } from "../health/update.ts";
import { trimQuarantine } from "../quarantine/trim.ts";
import { settle } from "../settle/settle.ts";

/** The moment to judge is the one up to which the store has the events, or a slow run or sink would look like silence. */
async function catchUp(project: Project): Promise<number> {
  const asOf = Math.min(project.clock(), (await project.eventLog.flush()) ?? Infinity);
  await settle(project);
  return asOf;
}

export function checkCounts(project: Project, onProgress?: OnProgress): Promise<void> {
  return project.store.withMutex("check counts", async () => {
    const asOf = await catchUp(project);
    await updateHealth(project, onProgress);
    await evaluateCounts(project, asOf);
    await trimQuarantine(project);
  });
}

export function checkFields(project: Project, onProgress?: OnProgress): Promise<void> {
  return project.store.withMutex("check fields", async () => {
    const asOf = await catchUp(project);
    await updateFields(project, onProgress);
    await evaluateFields(project, asOf);
  });
}

export async function checkHealth(project: Project, onProgress?: OnProgress): Promise<void> {
  await checkCounts(project, onProgress);
  await checkFields(project, onProgress);
}
