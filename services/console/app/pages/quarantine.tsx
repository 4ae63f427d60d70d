import type { JSX } from "preact";
import type { QuarantineReport, RejectedEvent } from "../../../../jobs/quarantine/browse.ts";
import type { ReplayReport } from "../../../../jobs/quarantine/replay.ts";
import { count, plural } from "../../../../lib/figures.ts";
import { request, useApi, withQuery } from "../api.ts";
import { change, link } from "../route.ts";
import { Action, Badge, Card, Empty, Header, Json, Loaded, Table, time } from "../ui.tsx";
import type { PageProps } from "./props.ts";

const STATES = { replayable: "Can be replayed", stored: "Stored since", final: "Rejected" };

export const Rejection = ({ event }: { event: RejectedEvent }): JSX.Element => (
  <details class="entry">
    <summary>
      <Badge tone={event.state === "stored" ? "good" : "bad"}>{STATES[event.state]}</Badge>
      <span class="quiet">{time(event.received_at)}</span>
      <span>
        {event.type || "unknown"}: {event.message}
      </span>
    </summary>
    {event.stripped && <p class="quiet">Fields were removed, since it came without consent or was too large.</p>}
    <Json value={event.payload} />
  </details>
);

export function QuarantinePage({ route }: PageProps): JSX.Element {
  const quarantine = useApi<QuarantineReport>(withQuery("quarantine", { ...route.query, limit: 50 }));
  const filters = Object.entries(route.query);
  const narrow = (name: string, value: string): JSX.Element | string =>
    value ? <a href={link("quarantine", { ...route.query, [name]: value })}>{value}</a> : "-";
  async function replay(): Promise<string> {
    const { replayed, already_stored, still_rejected, not_replayable } = await request<ReplayReport>(
      "quarantine/replays",
      route.query,
    );
    quarantine.reload();
    return `Replayed ${plural(replayed, "event")}. ${count(already_stored)} stored before, ${count(still_rejected)} still rejected, ${count(not_replayable)} cannot be replayed.`;
  }
  return (
    <>
      <Header title="Quarantine">
        {filters.map(([name, value]) => (
          <button
            key={name}
            type="button"
            aria-label={`Remove the filter ${name}: ${value}`}
            onClick={() => change(route, { [name]: null })}
          >
            {name}: {value} ×
          </button>
        ))}
      </Header>
      <Loaded from={quarantine}>
        {({ groups, events }) =>
          groups.length ? (
            <>
              <Card title="By reason" note="Choose a value to see only those.">
                <Table
                  name="Reasons"
                  textColumns={6}
                  headings={["Reason", "Type", "Field", "Producer", "Schema owner", "Latest", "Events"]}
                  rows={groups.map((group) => [
                    ...(["reason", "type", "field", "producer", "owner"] as const).map((name) =>
                      narrow(name, group[name]),
                    ),
                    time(group.last_received_at),
                    count(group.events),
                  ])}
                />
                {groups.some(({ reason }) => reason === "team_schema") && (
                  <div class="row">
                    <Action run={replay}>Replay those that now pass</Action>
                  </div>
                )}
              </Card>
              <Card title="Newest">
                <div>
                  {events.map((event, index) => (
                    <Rejection key={`${event.received_at} ${index}`} event={event} />
                  ))}
                </div>
              </Card>
            </>
          ) : (
            <Empty title={filters.length ? "No rejected event matches" : "Nothing has been rejected"}>
              <p>An event that breaks a schema is kept here, with the reason.</p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
