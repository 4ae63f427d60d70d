import { useEffect, useState } from "preact/hooks";
import type { InputOf } from "../../../../schemas/api/calls.ts";
import type { Tail, TailEntry } from "../../../../schemas/types/api.ts";
import { request } from "../api.ts";

/** All that the polls have brought since the filters were set. */
export interface Seen extends Tail {
  entries: (TailEntry & { key: string })[];
}

const POLL_MS = 1000;
export const KEPT_PER_STATUS = 100;

function merge(earlier: Seen | undefined, news: Tail): Seen {
  const counts = { ...news.counts };
  for (const status of Object.keys(counts) as TailEntry["status"][]) counts[status] += earlier?.counts[status] ?? 0;
  const kept = { accepted: 0, duplicate: 0, rejected: 0 };
  const fresh = news.entries.map((entry, index) => ({ ...entry, key: `${news.position} ${index}` }));
  return {
    position: news.position,
    counts,
    since: earlier?.since ?? news.since,
    skipped: Boolean(earlier?.skipped) || news.skipped,
    entries: [...fresh, ...(earlier?.entries ?? [])].filter(({ status }) => ++kept[status] <= KEPT_PER_STATUS),
  };
}

/** Polls for the latest events. Pausing keeps those seen so far. A change of filters starts afresh, even while paused. */
export function useTail(filters: InputOf<"GET /v1/tail">["query"], isPaused: boolean): { seen?: Seen; error?: string } {
  const [state, setState] = useState<{ filterKey?: string; seen?: Seen; error?: string }>({});
  const filterKey = JSON.stringify(filters);
  const current = state.filterKey === filterKey ? state : {};
  useEffect(() => {
    const { seen } = current;
    if (isPaused && seen) return;
    let wanted = true;
    async function poll(): Promise<void> {
      const next = await request("GET /v1/tail", { query: { ...filters, after: seen?.position } }).then(
        // The position goes back only when the store has been replaced.
        (news) => ({ seen: merge(seen && news.position >= seen.position ? seen : undefined, news) }),
        ({ message }: Error) => ({ seen, error: message }),
      );
      if (wanted) setState({ ...next, filterKey });
    }
    const timer = setTimeout(poll, state.filterKey === filterKey ? POLL_MS : 0);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [filterKey, isPaused, state]);
  return current;
}
