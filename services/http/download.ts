import { open, rm } from "node:fs/promises";
import type { FastifyReply } from "fastify";
import type { Exported } from "../../jobs/datasets/export.ts";

export async function sendExport(
  reply: FastifyReply,
  { file, rows }: Exported,
  name: string,
  mediaType: string,
): Promise<FastifyReply> {
  // Once it is open it needs no name, and it goes however the download ends.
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
