import { type Chunk, type Parsed, SAMPLE_ROWS } from "./table.ts";

export const LINE_BREAK = /\r\n|\n|\r/g;
const LONGEST_SAMPLE = 2 * 2 ** 20;

export function countBreaks(text: string, bareReturns = true): number {
  if (bareReturns && text.includes("\r")) return text.match(LINE_BREAK)?.length ?? 0;
  let breaks = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) breaks++;
  return breaks;
}

export interface Cutting {
  firstLine: number;
  /** How many characters make a chunk. */
  size: number;
  /** Of a longer line, only enough is kept to show that it is too long. */
  lineLimit: number;
  /** A CR with no LF after it ends a line too. */
  bareReturns?: boolean;
}

export async function* cutAtLines(text: AsyncIterable<string>, cutting: Cutting): AsyncGenerator<Chunk> {
  const { firstLine, size, lineLimit, bareReturns = false } = cutting;
  let [line, whole, lines, unfinished] = [firstLine, "", 0, ""];
  for await (const read of text) {
    for (let first = 0; first < read.length; first += size) {
      const piece = read.slice(first, first + size);
      // A CR at the very end may be the first half of a CRLF.
      const end = piece.lastIndexOf("\n") + 1 || (bareReturns ? piece.slice(0, -1).lastIndexOf("\r") + 1 : 0);
      if (end === 0) {
        if (unfinished.length <= lineLimit) unfinished += piece;
        continue;
      }
      const finished = unfinished + piece.slice(0, end);
      [whole, lines, unfinished] = [whole + finished, lines + countBreaks(finished, bareReturns), piece.slice(end)];
      if (line === firstLine ? lines < SAMPLE_ROWS && whole.length < LONGEST_SAMPLE : 2 * whole.length < size) continue;
      yield { text: whole, line, isLast: false };
      [line, whole, lines] = [line + lines, "", 0];
    }
  }
  yield { text: whole + unfinished, line, isLast: true };
}

/**
 * Gives the results of `work` in the order of the tasks, with up to `ahead` more under way. Each chunk is started as if it
 * began with a row. Where the chunk before turns out to end inside a row, that result is dropped, and the chunk is done
 * again with the start of the row before it.
 */
export async function* workInOrder<Task extends { chunk: Chunk }, Result extends Pick<Parsed, "rest">>(
  tasks: AsyncIterable<Task>,
  work: (task: Task) => Promise<Result>,
  ahead: number,
): AsyncGenerator<[Task, Result]> {
  const started: [Task, Promise<Result>][] = [];
  let rest: Parsed["rest"];
  async function* finish(count: number): AsyncGenerator<[Task, Result]> {
    for (const [task, guess] of started.splice(0, count)) {
      const chunk = rest && { ...task.chunk, line: rest.line, text: rest.text + task.chunk.text };
      const result = await (chunk ? work({ ...task, chunk }) : guess);
      rest = result.rest;
      yield [task, result];
    }
  }
  for await (const task of tasks) {
    const guess = work(task);
    // Its failure is thrown when its turn comes, unless it is dropped.
    guess.catch(() => {});
    started.push([task, guess]);
    yield* finish(started.length - ahead);
  }
  yield* finish(Infinity);
}
