import { open, rm } from "node:fs/promises";
import type { FastifyReply } from "fastify";
import type { Exported } from "../../jobs/datasets/export.ts";

export async function sendExport(
  reply: FastifyReply,
  { file, rows }: Exported,
  name: string,
  mediaType: string,
): Promise<FastifyReply> {
  // Unlink the file as soon as it is open: the handle still reads it, and nothing is left if the download breaks off.
  const handle = await open(file).finally(() => rm(file, { force: true }));
  return reply
    .type(mediaType)
    .headers({
      "content-length": (await handle.stat()).size,
      "content-disposition": `attachment; filename="${name}"`,
      "joinery-rows": rows,
    })
    .send(handle.createReadStream({ highWaterMark: 2 ** 20 }));
}
