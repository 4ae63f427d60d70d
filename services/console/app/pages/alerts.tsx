import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { liftMessage, silenceMessage } from "../../../../jobs/alerts/silence-messages.ts";
import { NONE, OTHER } from "../../../../lib/alerts/slice.ts";
import { FAR_FUTURE } from "../../../../lib/time/instant.ts";
import type { AlertList, ListedAlert, SilenceView } from "../../../../schemas/types/api.ts";
import { request } from "../api.ts";
import { Form } from "../forms.tsx";
import { daysQuery } from "../period.tsx";
import { link } from "../route.ts";
import {
  Action,
  Badge,
  Card,
  Copyable,
  Empty,
  Facts,
  Header,
  Loaded,
  Notice,
  Select,
  type Tone,
  time,
} from "../ui.tsx";
import type { PageProps } from "./props.ts";

const SILENCES = { "1h": "1 hour", "4h": "4 hours", "1d": "1 day", "7d": "7 days" };
const SLICED = ["app_version", "platform", "model_version", "surface", "action", "schema_version", "producer"];

type Reload = () => Promise<void>;

const toneOf = ({ status, severity }: ListedAlert): Tone =>
  status === "resolved" ? "good" : severity === "page" ? "bad" : "warn";

export const spanOf = ({ from, resolved_at }: ListedAlert): [number, number] => [
  Date.parse(from),
  resolved_at ? Date.parse(resolved_at) : FAR_FUTURE,
];

/** The page that shows the alert's slice on its days. The link holds both, so it means the same to whoever gets it. */
function evidenceFor({ rule, slice, days }: ListedAlert): string | undefined {
  if (slice.job) return undefined;
  if (slice.feature) return link("features");
  if (slice.source) return link("loads");
  const period = daysQuery(days.from, days.to);
  const by = SLICED.find((name) => name in slice);
  if (slice.field) return link("fields", { by: by ?? "app_version", find: slice.field, ...period });
  // `(other)` pools the rare values, so no page can filter by it.
  const values = Object.fromEntries(
    Object.entries(slice).flatMap(([name, value]) => (value === OTHER ? [] : [[name, value || NONE]])),
  );
  if (rule === "rejections_rose") return link("quarantine", { ...values, ...period });
  const filters = Object.fromEntries(SLICED.flatMap((name) => (name === by ? [] : [[name, values[name]]])));
  return link("health", { by, show: by && values[by], ...filters, ...period });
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

/** Stays in its place once it is lifted, so that a second tap cannot land on the next one. */
function SilenceRow(props: { silence: SilenceView; onLifted(): void; reload: Reload }): JSX.Element {
  const { silence } = props;
  const [lifted, setLifted] = useState<string>();
  async function lift(): Promise<string> {
    setLifted(liftMessage(await request("POST /v1/alerts/silences", { body: { alert: silence.id, for: "0s" } })));
    props.onLifted();
    await props.reload();
    return "";
  }
  return (
    <div class="row">
      <span role="status">{lifted ?? silenceMessage(silence, time)}</span>
      {!lifted && <Action run={lift}>Lift the silence</Action>}
    </div>
  );
}

function Silences({ silences, reload }: { silences: SilenceView[]; reload: Reload }): JSX.Element {
  const [lifted, setLifted] = useState<SilenceView[]>([]);
  const narrowness = ({ slice }: SilenceView): number => Object.keys(slice).length;
  const shown = [...lifted.filter(({ id }) => !silences.some((standing) => standing.id === id)), ...silences];
  shown.sort((a, b) => narrowness(b) - narrowness(a) || a.id.localeCompare(b.id));
  return (
    <>
      {shown.map((silence) => (
        <SilenceRow
          key={`${silence.id} ${silence.until}`}
          silence={silence}
          reload={reload}
          onLifted={() => setLifted((before) => [...before.filter(({ id }) => id !== silence.id), silence])}
        />
      ))}
    </>
  );
}

/** The button always silences, and the buttons that lift appear below it, so a double tap cannot undo itself. */
function Silencer({ alert, reload }: { alert: ListedAlert; reload: Reload }): JSX.Element {
  const [length, setLength] = useState("4h");
  async function silence(): Promise<string> {
    await request("POST /v1/alerts/silences", { body: { alert: alert.id, for: length } });
    await reload();
    return "";
  }
  return (
    <>
      <Form button="Silence" run={silence}>
        <Select label="Silence for" value={length} options={SILENCES} onChange={setLength} />
      </Form>
      <Silences silences={alert.silenced_by} reload={reload} />
    </>
  );
}

function AlertDetail({ alert, reload }: { alert: ListedAlert; reload: Reload }): JSX.Element {
  const { days, datasets, exclude, exclude_warning } = alert;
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
          {exclude_warning && <Notice>{exclude_warning}</Notice>}
          <Copyable text={exclude} name="the entry" />
        </>
      )}
      {alert.status === "firing" && <Silencer alert={alert} reload={reload} />}
    </article>
  );
}

function Overview({ list: { alerts, silences, receivers }, reload }: { list: AlertList; reload: Reload }): JSX.Element {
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
        <Silences silences={silences} reload={reload} />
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
