import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import tar from "tar-stream";
import type { Column } from "../../lib/config/columns.ts";
import type { Config } from "../../lib/config/config.ts";
import type { DatasetId } from "../../lib/config/dataset.ts";
import { KEYS_FILE } from "../../lib/project/keys.ts";
import { SECRET_FILE } from "../../lib/project/project.ts";
import { refuseNewerFormat, refuseOlderFormat } from "../../lib/store/migrate.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";

// A backup is a tar file: `backup.json`, `secret` and `keys.json`, then pieces of tables, then `end.json`.

export const HEADER_FILE = "backup.json";
export const END_FILE = "end.json";
const TAR_BLOCK = 512;

export interface Header {
  /** The store's last migration. */
  format: number;
  created_at: string;
  user_ids: Config["userIds"];
  examples: (DatasetId & { columns: Column[]; sampled: boolean })[];
}

/** The first three files of a backup. */
export interface Preamble {
  header: Header;
  secret: string;
  keys: string;
}

export interface End {
  pieces: number;
  /** The last batch of events. */
  position: number;
}

export const pieceName = (table: string, number: number, sha256: string): string =>
  `${table}/${number}-${sha256}.native.zst`;

export function parsePieceName(name: string): { table: string; sha256: string } | undefined {
  const [, table, sha256] = /^([\w-]+)\/\d+-([0-9a-f]{64})\.native\.zst$/.exec(name) ?? [];
  return table && sha256 ? { table, sha256 } : undefined;
}

export async function sha256Of(file: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash);
  return hash.digest("hex");
}

export const damaged = (how: string): UserError =>
  new UserError("invalid", `This is not a whole Joinery backup: ${how}`);

/** Each entry must be read to its end before the next comes. */
export async function* readEntries(
  file: string,
): AsyncGenerator<{ name: string; size: number; content: AsyncIterable<Buffer> }> {
  const { size: fileSize } = await stat(file);
  // Nothing may be awaited from here to the loop, which would wait for ever for an entry or error that it missed.
  const archive = tar.extract();
  pipeline(createReadStream(file), archive).catch(() => {});
  try {
    for await (const entry of archive) {
      const { name, size = 0 } = entry.header;
      // Reading an entry that is cut short would wait for ever.
      if (entry.offset + TAR_BLOCK + size > fileSize) throw new Error(`it ends inside ${name}`);
      yield { name, size, content: entry as AsyncIterable<Buffer> };
    }
  } catch (error) {
    throw damaged(messageOf(error));
  }
}

export async function readPreamble(file: string): Promise<Preamble> {
  const texts: string[] = [];
  for await (const { name, content } of readEntries(file)) {
    if (name !== [HEADER_FILE, SECRET_FILE, KEYS_FILE][texts.length]) break;
    texts.push(await text(content));
  }
  const [header, secret, keys] = texts;
  if (!header || !secret || !keys) throw damaged(`it does not begin with ${HEADER_FILE}, the secret and the keys`);
  const preamble: Preamble = { header: JSON.parse(header), secret, keys };
  refuseOlderFormat("backup", preamble.header.format);
  refuseNewerFormat("backup", preamble.header.format);
  return preamble;
}

/**
 * Refuses another secret or `user_ids` setting than the backup's, under which one person would be stored with two ids.
 */
export function refuseOtherIdentity({ header, secret }: Preamble, ownSecret: string, userIds: Config["userIds"]): void {
  if (secret !== ownSecret) {
    throw new UserError(
      "conflict",
      "The backup has another hashing secret. Restore it into a new database and data folder, with JOINERY_SECRET unset " +
        `or set to what \`tar -xOf BACKUP ${SECRET_FILE}\` prints.`,
    );
  }
  if (header.user_ids !== userIds) {
    throw new UserError(
      "conflict",
      `The backup was made with user_ids: ${header.user_ids}. Put that in the configuration.`,
    );
  }
}
