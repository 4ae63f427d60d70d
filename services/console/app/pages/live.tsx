import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { TailStatus } from "../../../../jobs/trace/tail.ts";
import { count } from "../../../../lib/figures.ts";
import { sumOf } from "../../../../lib/groups.ts";
import { shellWord } from "../../../../lib/shell.ts";
import type { EventView, TailEntry } from "../../../../schemas/types/api.ts";
import { apiUrl } from "../api.ts";
import { Command } from "../command.tsx";
import { TextFilter } from "../forms.tsx";
import { change, link, type Route, unknownChoice } from "../route.ts";
import { Badge, Empty, Header, Json, Notice, Select, time } from "../ui.tsx";
import { KEPT_PER_STATUS, type Seen, useTail } from "./live-tail.ts";
import type { PageProps } from "./props.ts";
import { Rejection } from "./quarantine.tsx";

const STATUSES = { "": "All", accepted: "Accepted", duplicate: "Duplicates", rejected: "Rejected" };
const TYPES = {
  "": "All",
  impression: "Impressions",
  outcome: "Outcomes",
  prediction: "Predictions",
  attribute: "Attributes",
};

function gistOf(event: EventView): string {
  if (event.type === "impression")
    return `${event.item_id}${event.position === undefined ? "" : ` at position ${event.position}`}`;
  if (event.type === "outcome") return `${event.action}${event.impression_id ? "" : ", with no impression_id"}`;
  return event.type === "prediction" ? `${event.model_version} scored ${event.scored}` : `${event.entity} ${event.key}`;
}

function Entry({ entry }: { entry: TailEntry }): JSX.Element {
  if (entry.status === "rejected") return <Rejection event={entry.event} />;
  const { status, event } = entry;
  const impression = event.type === "impression" ? event.id : event.impression_id;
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

function Entries({ seen, route }: { seen: Seen; route: Route }): JSX.Element {
  const { counts, since, skipped } = seen;
  const wanted = route.query.status as TailStatus | undefined;
  const entries = seen.entries.filter(({ status }) => !wanted || status === wanted);
  const hidden = (wanted ? counts[wanted] : sumOf(Object.values(counts), Number)) - entries.length;
  return (
    <div class="card">
      <div class="row">
        <p>
          Since {since && time(since)}: {count(counts.accepted)} accepted, {count(counts.duplicate)} duplicate,{" "}
          <strong class={counts.rejected ? "problem" : ""}>{count(counts.rejected)} rejected</strong> on arrival.
        </p>
        {counts.rejected > 0 && wanted !== "rejected" && (
          <a href={link("live", { ...route.query, status: "rejected" })}>Show only the rejected</a>
        )}
      </div>
      {hidden > 0 && (
        <p class="quiet">
          {count(hidden)} not shown: this lists the newest {KEPT_PER_STATUS} of each status.
        </p>
      )}
      {skipped && (
        <Notice>
          Some that came while this page was not looking are neither shown nor counted.{" "}
          <a href={link("quarantine")}>Quarantine</a> has the rejections.
        </Notice>
      )}
      <div>
        {entries.map((entry) => (
          <Entry key={entry.key} entry={entry} />
        ))}
      </div>
    </div>
  );
}

const postingWith = (
  keyCommand: string,
): string => `now=$(date +%s)000; curl ${shellWord(apiUrl("POST /v1/events", {}))} \\
  -H "Authorization: Bearer $(${keyCommand})" \\
  -d '{"type": "impression", "id": "i'$now'", "time": '$now', "item_id": "book-7", "position": 0}'`;

const Waiting = ({ isFiltered }: { isFiltered: boolean }): JSX.Element =>
  isFiltered ? (
    <Empty title="Waiting for events that match">
      <p>None of the latest does. Filters match the whole value.</p>
    </Empty>
  ) : (
    <Empty title="Waiting for events">
      <p>They appear here about a second after they are posted, accepted or not. Try one:</p>
      <Command words={["keys", "client"]} within={postingWith} />
    </Empty>
  );

export function LivePage({ route }: PageProps): JSX.Element {
  const { type = "", status = "", app_version = "" } = route.query;
  // A user's id stays out of the address, and so out of the browser's history.
  const [user_id, setUser] = useState("");
  const [isPaused, setPaused] = useState(false);
  // The status is filtered here, so that a rejection that has been counted is still there when it is asked for.
  const { seen, error } = useTail({ type, app_version, user_id }, isPaused);
  const problem = unknownChoice("type", type, TYPES) ?? unknownChoice("status", status, STATUSES);
  const found = seen?.since ? (
    <Entries seen={seen} route={route} />
  ) : (
    <Waiting isFiltered={Boolean(type || app_version || user_id)} />
  );
  return (
    <>
      <Header title="Live">
        <Select label="Status" value={status} options={STATUSES} onChange={(status) => change(route, { status })} />
        <Select label="Type" value={type} options={TYPES} onChange={(type) => change(route, { type })} />
        <TextFilter
          label="App version"
          size={9}
          value={app_version}
          onChange={(app_version) => change(route, { app_version }, { replace: true })}
        />
        <TextFilter label="User id" size={12} value={user_id} onChange={setUser} />
        <button type="button" onClick={() => setPaused(!isPaused)}>
          {isPaused ? "Resume" : "Pause"}
        </button>
      </Header>
      {isPaused && <Notice tone="">Paused: newer events are not shown.</Notice>}
      {error && <Notice tone="bad">{error} Trying again.</Notice>}
      {problem ? <Notice tone="bad">{problem}</Notice> : seen && found}
    </>
  );
}
