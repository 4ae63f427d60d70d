import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import type { Command } from "commander";
import { readPreamble, refuseOtherIdentity } from "../../jobs/backup/archive.ts";
import { count, plural } from "../../lib/figures.ts";
import { KEYS_FILE } from "../../lib/project/keys.ts";
import { SECRET_FILE } from "../../lib/project/project.ts";
import { readOrCreate } from "../../lib/project/secret-files.ts";
import { UserError } from "../../lib/user-error.ts";
import { withBackend } from "../backend/connect.ts";
import { requireFile, requireStore, writeWhole } from "../files.ts";
import { addCommand, loadConfig, type SharedOptions } from "../options.ts";
import { report } from "../output.ts";

/** A new data folder takes the backup's secret and keys, before a store is created with others. */
async function adoptSecrets(file: string, options: SharedOptions): Promise<void> {
  const front = await readPreamble(file);
  const secret = process.env.JOINERY_SECRET || readOrCreate(options.data, SECRET_FILE, () => front.secret);
  refuseOtherIdentity(front, secret, loadConfig(options).userIds);
  readOrCreate(options.data, KEYS_FILE, () => front.keys);
}

export function addBackup(program: Command): void {
  addCommand(program, "backup <file>", "write the whole store, its hashing secret and its keys to a tar file").action(
    async (file: string, options: SharedOptions) => {
      if (existsSync(file)) throw new UserError("conflict", `${file} exists already. Give the backup a new name.`);
      requireStore(options);
      await withBackend(options, (backend, onProgress) =>
        writeWhole(file, 0o600, (open) => backend.download("GET /v1/backup", { open, onProgress })),
      );
      const { size: bytes } = await stat(file);
      report(
        options,
        { file, bytes },
        () => `Wrote ${count(bytes)} bytes to ${file}. It holds the secret and the keys.`,
      );
    },
  );

  addCommand(program, "restore <file>", "load a backup into a new store, of any size")
    .option(
      "--erasures <file>",
      "the current ledger, from the `erasures save` command, so that nobody who was erased returns",
    )
    .option("--without-erasures", "restore it as it is, with anyone who has been erased since")
    .action(async (file: string, options: SharedOptions & { erasures?: string; withoutErasures?: boolean }) => {
      const request = { file, erasures: options.erasures, without_erasures: options.withoutErasures };
      for (const path of [file, options.erasures ?? file]) requireFile(path);
      if (!process.env.JOINERY_URL) await adoptSecrets(file, options);
      report(
        options,
        await withBackend(options, (backend, onProgress) => backend.restore(request, onProgress)),
        ({ events, revisions, backed_up_at, erasures_as_of }) =>
          `Restored ${plural(events, "event")} and ${plural(revisions, "revision")}, as of ${backed_up_at}${erasures_as_of ? `, with the erasures up to ${erasures_as_of}` : ""}.`,
      );
    });
}
