import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Tail, TailEntry } from "../../../../jobs/trace/tail.ts";
import type { EventView } from "../../../../lib/events/view.ts";
import { apiUrl, request, withQuery } from "../api.ts";
import { change, link } from "../route.ts";
import { Badge, Copyable, Empty, Header, Json, Select, time } from "../ui.tsx";
import type { PageProps } from "./props.ts";
import { Rejection } from "./quarantine.tsx";

type Numbered = TailEntry & { key: string };

const POLL_MS = 1000;
const KEPT = 200;
const TYPES = {
  "": "All",
  impression: "Impressions",
  outcome: "Outcomes",
  prediction: "Predictions",
  attribute: "Attributes",
};

function gistOf(event: EventView): string {
  if (event.type === "impression") return `${event.item_id} at position ${event.position}`;
  if (event.type === "outcome") return `${event.action}${event.impression_id ? "" : ", with no impression_id"}`;
  return event.type === "prediction" ? `${event.model_version} scored ${event.scored}` : `${event.entity} ${event.key}`;
}

function Entry({ entry }: { entry: TailEntry }): JSX.Element {
  if (entry.status === "rejected") return <Rejection event={entry.event} />;
  const { status, event } = entry;
  const impression = event.type === "impression" ? event.id : (event.impression_id as string | undefined);
  return (
    <details class="entry">
      <summary>
        <Badge tone={status === "accepted" ? "good" : ""}>{status === "accepted" ? "Accepted" : "Duplicate"}</Badge>
        <span class="quiet">{time(event.received_at)}</span>
        <span>
          {event.type}: {gistOf(event)}
        </span>
      </summary>
      {impression && (
        <p>
          <a href={link("trace", { id: impression })}>Trace the impression</a>
        </p>
      )}
      <Json value={event} />
    </details>
  );
}

/** While it is paused, it keeps what it has. */
function useTail(path: string, isPaused: boolean): { entries?: Numbered[]; error?: string } {
  const [state, setState] = useState<{ path?: string; position?: number; entries?: Numbered[]; error?: string }>({});
  const current = state.path === path ? state : {};
  useEffect(() => {
    if (isPaused) return;
    let wanted = true;
    async function poll(): Promise<void> {
      const news = await request<Tail>(`${path}&after=${current.position ?? 0}`).then(
        ({ position, entries }) => ({
          position,
          entries: [
            ...entries.map((entry, index) => ({ ...entry, key: `${position} ${index}` })),
            ...(current.entries ?? []),
          ].slice(0, KEPT),
        }),
        ({ message }: Error) => ({ ...current, error: message }),
      );
      if (wanted) setState({ ...news, path });
    }
    const timer = setTimeout(poll, state.path === path ? POLL_MS : 0);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [path, isPaused, state]);
  return current;
}

export function LivePage({ route }: PageProps): JSX.Element {
  const { type = "", app_version } = route.query;
  // A user's id stays out of the address, and so out of the browser's history.
  const [user_id, setUser] = useState("");
  const [isPaused, setPaused] = useState(false);
  const path = withQuery("tail", { type, app_version, user_id });
  const { entries, error } = useTail(path.includes("?") ? path : `${path}?`, isPaused);
  const curl = `curl ${apiUrl("events")} -H "Authorization: Bearer $(joinery keys client)" \\
  -d '{"type": "impression", "id": "i1", "time": '$(date +%s)000', "item_id": "book-7", "position": 0}'`;
  return (
    <>
      <Header title="Live">
        <Select label="Type" value={type} options={TYPES} onChange={(type) => change(route, { type })} />
        <label>
          App version
          <input
            size={9}
            defaultValue={app_version}
            onChange={({ currentTarget }) => change(route, { app_version: currentTarget.value })}
          />
        </label>
        <label>
          User id
          <input size={12} autocomplete="off" onChange={({ currentTarget }) => setUser(currentTarget.value)} />
        </label>
        <button type="button" onClick={() => setPaused(!isPaused)}>
          {isPaused ? "Resume" : "Pause"}
        </button>
      </Header>
      {error && (
        <p class="card bad" role="alert">
          {error} Trying again.
        </p>
      )}
      {entries?.length ? (
        <div class="card">
          <div>
            {entries.map((entry) => (
              <Entry key={entry.key} entry={entry} />
            ))}
          </div>
        </div>
      ) : (
        entries && (
          <Empty title="Waiting for events">
            <p>They appear here about a second after they are posted, accepted or not. Try one:</p>
            <Copyable text={curl} name="the command" />
          </Empty>
        )
      )}
    </>
  );
}
