import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { evaluateCounts, evaluateFields } from "../alerts/evaluate.ts";
import { trimQuarantine } from "../quarantine/trim.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { updateFields } from "./fields.ts";
import { updateHealth } from "./update.ts";

// Each judges the moment up to which it has counted, so that a slow run does not look like silence.

export function checkCounts(project: Project, onProgress?: OnProgress): Promise<void> {
  return project.store.inTurn("check counts", async () => {
    const { asOf } = await settleUpToNow(project);
    await updateHealth(project, onProgress);
    await evaluateCounts(project, asOf);
    await trimQuarantine(project);
  });
}

export function checkFields(project: Project, onProgress?: OnProgress): Promise<void> {
  return project.store.inTurn("check fields", async () => {
    const { asOf } = await settleUpToNow(project);
    await updateFields(project, onProgress);
    await evaluateFields(project, asOf);
  });
}

export async function checkHealth(project: Project, onProgress?: OnProgress): Promise<void> {
  await checkCounts(project, onProgress);
  await checkFields(project, onProgress);
}
