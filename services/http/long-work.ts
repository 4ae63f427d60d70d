import { PassThrough } from "node:stream";
import type { FastifyReply, FastifyRequest } from "fastify";
import type { OnProgress, Progress } from "../../lib/progress.ts";
import type { ErrorBody } from "../../schemas/types/api.ts";
import { describeFailure } from "./errors.ts";

export const PROGRESS_TYPE = "application/x-ndjson";

/** The last line is the result or the failure. */
export type WorkLine<Result> = { progress: Progress } | { result: Result } | ErrorBody;

/** Answers with the result of `work`, or with lines of progress first if the caller accepts NDJSON. */
export async function replyWhenDone<Result>(
  request: FastifyRequest,
  reply: FastifyReply,
  work: (onProgress: OnProgress) => Promise<Result>,
): Promise<FastifyReply> {
  if (request.headers.accept !== PROGRESS_TYPE) return reply.send(await work(() => {}));
  const stream = new PassThrough();
  const write = (line: WorkLine<Result>): boolean => stream.destroyed || stream.write(`${JSON.stringify(line)}\n`);
  work((progress) => write({ progress }))
    .then((result) => write({ result }))
    .catch((error) => write(describeFailure(error, request.log)))
    .finally(() => stream.end());
  return reply.type(PROGRESS_TYPE).send(stream);
}
