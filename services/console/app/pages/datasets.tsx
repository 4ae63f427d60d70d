import type { JSX } from "preact";
import type { DelayReport } from "../../../../jobs/health/delays.ts";
import type { VersionListing } from "../../../../jobs/pull/catalog.ts";
import type { LabelRates } from "../../../../jobs/pull/label-rates.ts";
import { LEFT_OUT, type LeftOutReason, type Manifest } from "../../../../lib/datasets/manifest.ts";
import { count, percent, plural } from "../../../../lib/figures.ts";
import { DAY } from "../../../../lib/time/duration.ts";
import { apiUrl, request, useApi, withQuery } from "../api.ts";
import { Chart } from "../chart.tsx";
import { change, link } from "../route.ts";
import {
  Action,
  Badge,
  Bars,
  Card,
  Copyable,
  Empty,
  Facts,
  Header,
  Json,
  Loaded,
  Select,
  Stats,
  Table,
  time,
} from "../ui.tsx";
import type { PageProps } from "./props.ts";

const pathOf = ({ dataset, version, revision }: Manifest): string =>
  `datasets/${dataset}@${version}/revisions/${revision}`;
const doubts = ({ alerts }: Manifest): Manifest["alerts"] => alerts.filter(({ excluded }) => !excluded);
const perLabel = (counts: Record<string, number>): string =>
  Object.entries(counts)
    .map(([label, number]) => `${label} ${count(number)}`)
    .join(", ");

function Download({ manifest }: { manifest: Manifest }): JSX.Element {
  const examples = `${pathOf(manifest)}/examples`;
  async function download(): Promise<string> {
    const { ticket } = await request<{ ticket: string }>(`${pathOf(manifest)}/tickets`, {});
    Object.assign(document.createElement("a"), { href: apiUrl(withQuery(examples, { ticket })), download: "" }).click();
    return "The download starts once the file is written.";
  }
  return (
    <Card title="Get it" note="JOINERY_KEY holds the reader key.">
      <div class="row">
        <Action run={download} primary>
          Download Parquet
        </Action>
      </div>
      <Copyable
        name="the pandas line"
        text={`import os, pandas\nframe = pandas.read_parquet("${apiUrl(examples)}", storage_options={"Authorization": "Bearer " + os.environ["JOINERY_KEY"]})`}
      />
    </Card>
  );
}

function Rates({ manifest, label }: { manifest: Manifest; label: string }): JSX.Element {
  return (
    <Loaded from={useApi<LabelRates>(`${pathOf(manifest)}/rates`)}>
      {({ days, positions }) => (
        <div class="grid">
          <Card title={`Rate of ${label} by day`} note="By the day shown, weighted for sampling.">
            <Chart
              name="Label rate"
              step={DAY}
              unit="rate"
              lines={[{ name: label, points: days.map(({ day, rates }) => [Date.parse(day), rates[label] ?? null]) }]}
            />
          </Card>
          <Card title={`Rate of ${label} by position`} note="A steep fall is position bias.">
            {positions.length === 0 && <p class="quiet">No example has a position.</p>}
            <Bars
              bars={positions.map(({ position, rates }) => ({
                name: String(position),
                size: rates[label] ?? 0,
                figure: percent(rates[label] ?? 0),
              }))}
            />
          </Card>
        </div>
      )}
    </Loaded>
  );
}

function Delays({ dataset, label }: { dataset: string; label: string }): JSX.Element {
  return (
    <Card title={`Delay curve of ${label}`} note="The share of eventual positives that each window would catch.">
      <Loaded from={useApi<DelayReport>(`datasets/${dataset}/delays`)}>
        {({ labels }) => {
          const found = labels[label];
          if (!found?.curve.length) return <p class="quiet">No impression has had this outcome yet.</p>;
          const isOwn = (window: string): boolean => window === found.window;
          const lastNeeded = Math.max(
            found.curve.findIndex(({ share }) => share === 1),
            found.curve.findIndex(({ window }) => isOwn(window)),
          );
          const bars = found.curve.slice(0, lastNeeded + 1).map(({ window, share }) => ({
            name: isOwn(window) ? `${window} (in use)` : window,
            size: share,
            figure: percent(share),
            marked: isOwn(window),
          }));
          return (
            <>
              <Bars bars={bars} />
              <p class="quiet">
                {count(found.after_grace)} of {plural(found.outcomes, "outcome")} in the window came after the{" "}
                {found.grace} grace.
              </p>
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}

function Revision({ manifest, label }: { manifest: Manifest; label: string }): JSX.Element {
  const { rows, positives, span, labels_changed } = manifest;
  const name = `${manifest.dataset}@${manifest.version}`;
  if (manifest.expired_at) {
    return (
      <Empty title="This revision has expired">
        <p>It was superseded and never pulled, and its examples were removed at {time(manifest.expired_at)}.</p>
      </Empty>
    );
  }
  const leftOut = Object.entries(manifest.left_out).filter(([, number]) => number > 0);
  return (
    <>
      {doubts(manifest).map(({ id, summary }) => (
        <p key={id} class="card warn">
          <span>
            This revision spans <a href={link(`alerts/${id}`)}>an alert</a>, so some examples may be wrong. {summary}
          </span>
        </p>
      ))}
      {manifest.altered.map(({ by, at, rows_removed }) => (
        <p key={by} class="card">
          It has lost {plural(rows_removed, "example")} to {by}, the last at {time(at)}.
        </p>
      ))}
      <Stats
        stats={[
          ["Examples", count(rows), span ? `${span.from.slice(0, 10)} to ${span.to.slice(0, 10)}` : "None yet"],
          [
            `Positive for ${label}`,
            count(positives[label] ?? 0),
            `${percent(rows ? (positives[label] ?? 0) / rows : null)} of examples`,
          ],
          ["Labels changed", count(labels_changed[label] ?? 0), "since the revision before"],
          ["Outcomes matched", percent(manifest.outcome_match_rate), "over its span"],
        ]}
      />
      {rows ? (
        <Rates manifest={manifest} label={label} />
      ) : (
        <Empty title="This revision is empty">
          <p>{manifest.empty_because}</p>
        </Empty>
      )}
      <div class="grid">
        <Delays dataset={name} label={label} />
        <div class="stack">
          <Download manifest={manifest} />
          <Card title="Left out">
            <Facts
              facts={Object.fromEntries(
                leftOut.map(([reason, number]) => [reason, `${count(number)} ${LEFT_OUT[reason as LeftOutReason]}`]),
              )}
            />
            <details>
              <summary>The whole manifest</summary>
              <Json value={manifest} />
            </details>
          </Card>
        </div>
      </div>
    </>
  );
}

function Dataset({ route }: Pick<PageProps, "route">): JSX.Element {
  const listing = useApi<{ revisions: Manifest[] }>(`datasets/${route.item}/revisions`);
  const revisions = listing.data?.revisions ?? [];
  const manifest = revisions.find(({ revision }) => String(revision) === route.query.revision) ?? revisions[0];
  const labels = Object.keys(manifest?.positives ?? {});
  const label = route.query.label ?? labels[0] ?? "";
  return (
    <>
      <Header title={manifest ? `${route.item}, revision ${manifest.revision}` : route.item}>
        {labels.length > 1 && (
          <Select
            label="Label"
            value={label}
            options={Object.fromEntries(labels.map((name) => [name, name]))}
            onChange={(label) => change(route, { label })}
          />
        )}
      </Header>
      <Loaded from={listing}>
        {() =>
          manifest ? (
            <>
              <Revision manifest={manifest} label={label} />
              <Card title="Revisions">
                <Table
                  name="Revisions"
                  textColumns={3}
                  headings={["Revision", "As of", "Checksum", "Examples", "Positives", "Labels changed"]}
                  rows={revisions.map((each) => [
                    <span key="name" class="row">
                      <a href={link(`datasets/${route.item}`, { ...route.query, revision: each.revision })}>
                        Revision {each.revision}
                      </a>
                      {doubts(each).length > 0 && <Badge tone="warn">Spans an alert</Badge>}
                    </span>,
                    time(each.as_of),
                    <code key="checksum">{each.checksum}</code>,
                    count(each.rows),
                    perLabel(each.positives),
                    perLabel(each.labels_changed),
                  ])}
                />
              </Card>
            </>
          ) : (
            <Empty title="It has not been built">
              <pre>joinery build {route.item}</pre>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}

function Versions(): JSX.Element {
  return (
    <>
      <Header title="Datasets" />
      <Loaded from={useApi<{ datasets: VersionListing[] }>("datasets")}>
        {({ datasets }) =>
          datasets.length ? (
            <div class="card">
              <Table
                name="Datasets"
                textColumns={3}
                headings={["Dataset", "Owner", "As of", "Revision", "Examples", "Positives"]}
                rows={datasets.map(({ name, version, owner, latest }) => [
                  <a key="name" href={link(`datasets/${name}@${version}`)}>
                    {name}@{version}
                  </a>,
                  owner,
                  ...(latest
                    ? [time(latest.as_of), latest.revision, count(latest.rows), perLabel(latest.positives)]
                    : ["Not built", "", "", ""]),
                ])}
              />
            </div>
          ) : (
            <Empty title="No dataset is declared">
              <p>This writes a configuration to start from. Restart the server after it.</p>
              <pre>joinery init</pre>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}

export const DatasetsPage = ({ route }: PageProps): JSX.Element =>
  route.item ? <Dataset route={route} /> : <Versions />;
