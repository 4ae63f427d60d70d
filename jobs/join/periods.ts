/** Both ends are included. */
export interface Period {
  from: number;
  to: number;
}

/** Groups the periods that follow each other within `gap`. The groups are in order of time. */
export function joinPeriods<Part extends Period>(parts: readonly Part[], gap: number): (Period & { parts: Part[] })[] {
  const joined: (Period & { parts: Part[] })[] = [];
  for (const part of parts.toSorted((a, b) => a.from - b.from)) {
    const last = joined.at(-1);
    if (last && part.from <= last.to + gap) {
      last.to = Math.max(last.to, part.to);
      last.parts.push(part);
    } else {
      joined.push({ from: part.from, to: part.to, parts: [part] });
    }
  }
  return joined;
}

/** Each of `hours` with some hours before and after it, once and in order. */
export function hoursAround(hours: readonly number[], { before = 0, after = 0 }): number[] {
  const ranges = hours.map((hour) => ({ from: Math.max(hour - before, 0), to: hour + after }));
  return joinPeriods(ranges, 1).flatMap(({ from, to }) =>
    Array.from({ length: to - from + 1 }, (_, step) => from + step),
  );
}
