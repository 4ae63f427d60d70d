import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ListedAlert } from "../../../../jobs/alerts/describe.ts";
import { DAY } from "../../../../lib/time/duration.ts";
import { FAR_FUTURE } from "../../../../lib/time/instant.ts";
import type { AlertList } from "../../../api/alerts.ts";
import { request } from "../api.ts";
import { link } from "../route.ts";
import { Action, Badge, Card, Copyable, Empty, Facts, Header, Loaded, Select, type Tone, time } from "../ui.tsx";
import type { PageProps } from "./props.ts";

const SILENCES = { "1h": "1 hour", "4h": "4 hours", "1d": "1 day", "7d": "7 days" };
const SLICED = ["app_version", "platform", "model_version", "surface", "action", "schema_version"];

const toneOf = ({ status, severity }: ListedAlert): Tone =>
  status === "resolved" ? "good" : severity === "page" ? "bad" : "warn";

export const spanOf = ({ from, resolved_at }: ListedAlert): [number, number] => [
  Date.parse(from),
  resolved_at ? Date.parse(resolved_at) : FAR_FUTURE,
];

function evidenceFor({ rule, slice, from }: ListedAlert): string | undefined {
  if (slice.job) return undefined;
  if (slice.field) return link("fields", { by: "app_version", find: slice.field });
  if (rule === "rejections_rose") return link("quarantine", { type: slice.type, app_version: slice.app_version });
  const age = Date.now() - Date.parse(from);
  return link("health", {
    by: SLICED.find((name) => name in slice),
    range: age < DAY ? "1d" : age < 7 * DAY ? "7d" : "30d",
  });
}

const Heading = ({ alert }: { alert: ListedAlert }): JSX.Element => (
  <div class="row">
    <Badge tone={toneOf(alert)}>
      {alert.status === "resolved" ? "Resolved" : alert.severity === "page" ? "Page" : "Warning"}
    </Badge>
    <h2>
      <a href={link(`alerts/${alert.id}`)}>{alert.title}</a>
    </h2>
    {alert.silenced_until && <Badge>Silenced</Badge>}
    <span class="quiet">since {time(alert.from)}</span>
  </div>
);

export const AlertBanner = ({ alert }: { alert: ListedAlert }): JSX.Element => (
  <article class={`card ${toneOf(alert)}`}>
    <Heading alert={alert} />
    <p>{alert.summary}</p>
  </article>
);

function Silencer({ alert, reload }: { alert: ListedAlert; reload(): void }): JSX.Element {
  const [length, setLength] = useState("4h");
  const isSilenced = alert.silenced_until !== null;
  async function silence(): Promise<string> {
    await request("alerts/silences", { alert: alert.id, for: isSilenced ? "0s" : length });
    reload();
    return "";
  }
  return (
    <div class="row controls">
      {!isSilenced && <Select label="Silence for" value={length} options={SILENCES} onChange={setLength} />}
      <Action run={silence}>{isSilenced ? "Lift the silence" : "Silence"}</Action>
    </div>
  );
}

function AlertDetail({ alert, reload }: { alert: ListedAlert; reload(): void }): JSX.Element {
  const { days, datasets, exclude } = alert;
  const evidence = evidenceFor(alert);
  return (
    <article class={`card ${toneOf(alert)}`}>
      <Heading alert={alert} />
      <p>{alert.summary}</p>
      <Facts
        facts={{
          Fired: time(alert.fired_at),
          Resolved: alert.resolved_at && `${time(alert.resolved_at)}. ${alert.resolution}`,
          "Silenced until": alert.silenced_until && time(alert.silenced_until),
          Datasets: datasets.length ? (
            <span class="row">
              {datasets.map((name) => (
                <a key={name} href={link(`datasets/${name}`)}>
                  {name}
                </a>
              ))}
            </span>
          ) : (
            "None"
          ),
          Days: days.from === days.to ? days.from : `${days.from} to ${days.to}`,
          Owners: alert.owners.join(", "),
          "Not delivered": alert.undelivered.map(({ receiver, error }) => `${receiver}: ${error}.`).join(" "),
        }}
      />
      <div class="row">
        {evidence && <a href={evidence}>See the evidence</a>}
        <a href={`runbook#${alert.rule}`}>Open the runbook</a>
      </div>
      {exclude && datasets.length > 0 && (
        <>
          <p class="quiet">
            To keep it out of later revisions, add this under the dataset's <code>exclude</code>:
          </p>
          <Copyable text={exclude} name="the entry" />
        </>
      )}
      {alert.status === "firing" && <Silencer alert={alert} reload={reload} />}
    </article>
  );
}

function Overview({ list: { alerts, silences, receivers }, reload }: { list: AlertList; reload(): void }): JSX.Element {
  const [firing = [], resolved = []] = ["firing", "resolved"].map((wanted) =>
    alerts.filter(({ status }) => status === wanted),
  );
  return (
    <>
      {firing.length === 0 && (
        <Empty title="No alert is firing">
          <p>Joinery compares the latest events with the past week every minute.</p>
        </Empty>
      )}
      {firing.map((alert) => (
        <AlertDetail key={alert.id} alert={alert} reload={reload} />
      ))}
      {resolved.map((alert) => (
        <AlertBanner key={alert.id} alert={alert} />
      ))}
      <Card title="Who is told">
        <p>
          {receivers.length ? (
            `Receivers: ${receivers.join(", ")}.`
          ) : (
            <>
              Nobody. Declare receivers under <code>alerts</code> in <code>joinery.yaml</code>.
            </>
          )}
        </p>
        {silences.map(({ rule, slice, until, reason }) => (
          <p key={JSON.stringify([rule, slice])} class="quiet">
            {rule} {Object.values(slice).join(" ")} is silenced until {time(until)}. {reason}
          </p>
        ))}
      </Card>
    </>
  );
}

export function AlertsPage({ route, alerts }: PageProps): JSX.Element {
  return (
    <>
      <Header title="Alerts" />
      <Loaded from={alerts}>
        {(list) => {
          if (!route.item) return <Overview list={list} reload={alerts.reload} />;
          const alert = list.alerts.find(({ id }) => id === route.item);
          if (alert) return <AlertDetail alert={alert} reload={alerts.reload} />;
          return (
            <Empty title="This alert is not listed">
              <p>
                Alerts are listed for 30 days after they resolve. <a href={link("alerts")}>See the others</a>.
              </p>
            </Empty>
          );
        }}
      </Loaded>
    </>
  );
}
