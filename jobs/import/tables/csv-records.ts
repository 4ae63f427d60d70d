import { on } from "node:events";
import { Worker } from "node:worker_threads";
import type { Options } from "csv-parse";

/** To each chunk, and to the `null` after the last. */
export interface Answer {
  /** The records since the last answer. */
  json: string;
  failure?: [code: string | undefined, message: string] | null;
}

const CHUNKS_AHEAD = 2;

/** Parses in another thread, while this one makes events. The records before an error are given first. */
export async function* parseRecords(text: AsyncIterable<string>, options: Options): AsyncGenerator<string[][]> {
  const worker = new Worker(new URL("./csv-thread.js", import.meta.url), { workerData: options, execArgv: [] });
  const answers = on(worker, "message");
  let unanswered = 0;

  async function* ask(chunk: string | null, ahead: number): AsyncGenerator<string[][]> {
    worker.postMessage(chunk);
    for (unanswered++; unanswered > ahead; unanswered--) {
      const [{ json, failure }]: [Answer] = (await answers.next()).value;
      yield JSON.parse(json);
      if (failure) throw Object.assign(new Error(failure[1]), { code: failure[0] });
    }
  }

  try {
    for await (const chunk of text) yield* ask(chunk, CHUNKS_AHEAD);
    yield* ask(null, 0);
  } finally {
    await worker.terminate();
  }
}
