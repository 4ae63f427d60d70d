import { basename } from "node:path";
import { invocation } from "../../lib/invocation.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { listImports } from "../../lib/store/imports.ts";
import { currentView } from "../../lib/store/read-view.ts";
import { UserError } from "../../lib/user-error.ts";
import type { ImportListing, UndoRequest } from "../../schemas/types/api.ts";
import { withdrawImport } from "../settle/withdraw.ts";

const seeList = (): string => `\`${invocation()} import --list\` shows the imports.`;

function chooseImport(all: ImportListing[], name: string): ImportListing {
  const byId = all.find(({ id }) => String(id) === name);
  if (byId) return byId;
  const [only, ...others] = all.filter(({ files, undone }) => !undone && files.includes(basename(name)));
  if (!only) throw new UserError("not_found", `No standing import is called ${name}. ${seeList()}`);
  if (others.length === 0) return only;
  const ids = [only, ...others].map(({ id }) => id).join(", ");
  throw new UserError("conflict", `${name} was imported several times (${ids}). Give the ids to undo. ${seeList()}`);
}

/** Returns the imports as they were before. Undoing one twice changes nothing, and does not undo the one before it. */
export async function undoImports(
  project: Project,
  { imports = [], dry_run }: UndoRequest,
  onProgress: OnProgress = () => {},
): Promise<ImportListing[]> {
  const all = await project.store.use("import", listImports);
  const chosen = imports.length ? [...new Set(imports.map((name) => chooseImport(all, name)))] : all.slice(0, 1);
  if (chosen.length === 0) throw new UserError("not_found", "Nothing has been imported.");
  const { expiry } = await project.store.use("import", currentView);
  const expired = chosen.find(({ id, undone }) => !undone && id < (expiry?.firstBatch ?? 0));
  if (expired)
    throw new UserError("conflict", `The events of import ${expired.id} have expired, so it cannot be undone.`);
  for (const { id, undone } of chosen) if (!dry_run && !undone) await withdrawImport(project, id, onProgress);
  return chosen;
}
