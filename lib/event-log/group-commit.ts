import { WRITE_LIMIT } from "./event-log.ts";

interface Group {
  rows: (readonly string[])[];
  characters: number;
  written: Promise<void>;
}

export interface GroupCommit {
  write(rows: readonly string[]): Promise<void>;
  /** Resolves once every write made so far has succeeded or failed. */
  drain(): Promise<void>;
}

const GROUP_CHARACTERS = 8 * 2 ** 20;

/**
 * One commit runs at a time, and the writes that arrive meanwhile share the next. With `isLimited` each commit has a
 * deadline, and `commit` must stop when its signal aborts.
 */
export function createGroupCommit(
  commit: (rows: string[], signal?: AbortSignal) => Promise<void>,
  isLimited: boolean,
): GroupCommit {
  let gathering: Group | undefined;
  let tail: Promise<void> = Promise.resolve();

  function openGroup(): Group {
    const [openedAt, signal] = [performance.now(), isLimited ? AbortSignal.timeout(WRITE_LIMIT) : undefined];
    const written = tail.then(() => {
      if (gathering === group) gathering = undefined;
      // Fail early under overload. Otherwise every group would start just before its deadline, and all would miss it.
      if (signal && performance.now() - openedAt > WRITE_LIMIT / 2) throw new Error("Earlier writes took too long");
      return commit(group.rows.flat(), signal);
    });
    const group: Group = { rows: [], characters: 0, written };
    tail = written.catch(() => {});
    return group;
  }

  return {
    write(rows) {
      if (!gathering || gathering.characters > GROUP_CHARACTERS) gathering = openGroup();
      gathering.rows.push(rows);
      for (const row of rows) gathering.characters += row.length;
      return gathering.written;
    },
    drain: () => tail,
  };
}
