import type { JSX } from "preact";
import { COUNTED_BY, replayLines } from "../../../../jobs/quarantine/words.ts";
import { sliceName } from "../../../../lib/alerts/slice.ts";
import { count, plural } from "../../../../lib/figures.ts";
import type { QuarantineReport, RejectedEvent } from "../../../../schemas/types/api.ts";
import { request, useApi } from "../api.ts";
import { type Period, PeriodPicker, periodOf } from "../period.tsx";
import { link, type Route } from "../route.ts";
import { Action, Badge, Card, Empty, Header, Json, Loaded, Notice, Table, time } from "../ui.tsx";
import { Filters, filtersOf } from "./filters.tsx";
import type { PageProps } from "./props.ts";

const STATES = { replayable: "Can be replayed", stored: "Recovered", final: "Rejected" };
const FILTERS = ["reason", "type", "field", "producer", "owner", "app_version", "platform"];
const DEFAULT_RANGE = "all";
const NEWEST = 50;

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

interface View {
  route: Route;
  period: Period;
  filters: Record<string, string>;
}

function Reasons({ report: { totals, groups }, view }: { report: QuarantineReport; view: View }): JSX.Element {
  const narrow = (name: string, value: string): JSX.Element | string =>
    value ? <a href={link("quarantine", { ...view.route.query, [name]: value })}>{value}</a> : "-";
  return (
    <>
      <p>
        {count(totals.events - totals.recovered)} rejected, {count(totals.recovered)} recovered. An event that was sent
        twice counts twice.
        {totals.groups > groups.length && ` The ${groups.length} largest of ${count(totals.groups)} groups are listed.`}
      </p>
      <p class="quiet">{COUNTED_BY.quarantine}</p>
      <Table
        name="Reasons"
        textColumns={6}
        headings={["Reason", "Type", "Field", "Producer", "Schema owner", "Latest", "Rejected", "Recovered"]}
        rows={groups.map((group) => [
          ...(["reason", "type", "field", "producer", "owner"] as const).map((name) => narrow(name, group[name])),
          time(group.last_received_at),
          count(group.events - group.recovered),
          count(group.recovered),
        ])}
      />
    </>
  );
}

function Rejections({ view, reloadAlerts }: { view: View; reloadAlerts(): Promise<void> }): JSX.Element {
  const { period, filters } = view;
  const query = { ...period.query, ...filters };
  const quarantine = useApi("GET /v1/quarantine", { query: { ...query, limit: NEWEST } });
  const scope = `Received ${period.words}, in ${sliceName(filters)}.`;
  async function replay(): Promise<string> {
    const lines = replayLines(await request("POST /v1/quarantine/replays", { body: query }));
    // The health job resolves the alert. If it fails, the replay still stands and is still reported.
    await request("POST /v1/health/runs", { body: {} }).catch(() => {});
    await Promise.all([quarantine.reload(), reloadAlerts()]);
    return lines.join(" ");
  }
  return (
    <Loaded from={quarantine}>
      {(report) =>
        report.groups.length ? (
          <>
            <Card title="By reason" note={`${scope} Choose a value to see only those.`}>
              <Reasons report={report} view={view} />
              {report.groups.some(({ reason }) => reason === "team_schema") && (
                <div class="row">
                  <Action run={replay}>Replay those that now pass</Action>
                </div>
              )}
            </Card>
            <Card
              title="Newest"
              note={`${count(report.events.length)} of ${plural(report.totals.events, "rejection")}. ${scope}`}
            >
              <div>
                {report.events.map((event, index) => (
                  <Rejection key={`${event.received_at} ${index}`} event={event} />
                ))}
              </div>
            </Card>
          </>
        ) : (
          <Empty title={Object.values(query).some(Boolean) ? "No rejected event matches" : "Nothing has been rejected"}>
            <p>An event that breaks a schema is kept here, with the reason. {COUNTED_BY.quarantine}</p>
          </Empty>
        )
      }
    </Loaded>
  );
}

export function QuarantinePage({ route, alerts }: PageProps): JSX.Element {
  const [period, filters] = [periodOf(route, DEFAULT_RANGE), filtersOf(route, FILTERS)];
  return (
    <>
      <Header title="Quarantine">
        <PeriodPicker label="Received in" route={route} defaultRange={DEFAULT_RANGE} />
        <Filters route={route} filters={filters} />
      </Header>
      {period.problem ? (
        <Notice tone="bad">{period.problem}</Notice>
      ) : (
        <Rejections key={JSON.stringify(route.query)} view={{ route, period, filters }} reloadAlerts={alerts.reload} />
      )}
    </>
  );
}
