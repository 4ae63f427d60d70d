import type { JSX } from "preact";
import { wasWithdrawn } from "../../../../jobs/datasets/withdrawn.ts";
import { count, plural } from "../../../../lib/figures.ts";
import type { Manifest, VersionListing } from "../../../../schemas/types/api.ts";
import { type Loading, useApi } from "../api.ts";
import { Command } from "../command.tsx";
import { PeriodPicker, periodOf } from "../period.tsx";
import { change, link, type Route } from "../route.ts";
import { Badge, Card, Empty, Header, Loaded, Notice, Select, Table, time } from "../ui.tsx";
import type { PageProps } from "./props.ts";
import { openAlerts, Revision } from "./revision.tsx";

const MAX_LISTED = 100;

const useManifest = (dataset: string, revision: string): Loading<Manifest> =>
  // In a path, dots would lead to another route.
  useApi("GET /v1/datasets/:dataset/revisions/:revision", {
    params: { dataset, revision: revision.replaceAll(".", "_") },
  });

const perLabel = (counts: Record<string, number>): JSX.Element => (
  <>
    {Object.entries(counts).map(([label, number]) => (
      <div key={label}>
        {label} {count(number)}
      </div>
    ))}
  </>
);

const Flags = ({ manifest, revisions = [] }: { manifest: Manifest; revisions?: Manifest[] }): JSX.Element => (
  <>
    {manifest.expired_at && <Badge>{wasWithdrawn(manifest, revisions) ? "Withdrawn" : "Expired"}</Badge>}
    {manifest.warnings.length > 0 && <Badge tone="warn">{plural(manifest.warnings.length, "warning")}</Badge>}
    {openAlerts(manifest).length > 0 && <Badge tone="warn">Spans an alert</Badge>}
  </>
);

function Revisions({ route, revisions }: { route: Route; revisions: Manifest[] }): JSX.Element {
  const latest = useManifest(route.item, "latest").data?.revision;
  const rest = `The newest ${revisions.length}. To open an earlier one, put its number after ?revision= in the address.`;
  return (
    <Card title="Revisions" note={revisions.length === MAX_LISTED ? rest : undefined}>
      <Table
        name="Revisions"
        textColumns={3}
        headings={["Revision", "As of", "Checksum", "Examples", "Positives", "Labels changed"]}
        rows={revisions.map((each) => [
          <span key="name" class="row">
            <a href={link(`datasets/${route.item}`, { ...route.query, revision: each.revision })}>
              Revision {each.revision}
            </a>
            {each.revision === latest && <Badge>Latest</Badge>}
            <Flags manifest={each} revisions={revisions} />
          </span>,
          time(each.as_of),
          <code key="checksum">{each.checksum}</code>,
          count(each.rows),
          perLabel(each.positives),
          perLabel(each.labels_changed),
        ])}
      />
    </Card>
  );
}

/** Shows the revision and the label that the address names. If either does not exist, it says so and shows no other. */
function Chosen({ route, revisions }: { route: Route; revisions: Manifest[] }): JSX.Element {
  const chosen = useManifest(route.item, route.query.revision || "latest");
  const labels = Object.keys(chosen.data?.positives ?? {});
  const label = route.query.label || labels[0] || "";
  const period = periodOf(route, "all");
  const problem = labels.includes(label)
    ? period.problem
    : `${route.item} has no label "${label}". It has ${labels.join(", ")}.`;
  return (
    <>
      <Header title={chosen.data ? `${route.item}, revision ${chosen.data.revision}` : route.item}>
        {labels.some((name) => name !== label) && (
          <Select
            label="Label"
            value={label}
            options={Object.fromEntries(labels.map((name) => [name, name]))}
            onChange={(label) => change(route, { label })}
          />
        )}
        {chosen.data && <PeriodPicker label="Period of the charts" route={route} defaultRange="all" />}
      </Header>
      <Loaded from={chosen}>
        {(manifest) =>
          problem ? (
            <Notice tone="bad">{problem}</Notice>
          ) : (
            <Revision manifest={manifest} revisions={revisions} label={label} period={period} />
          )
        }
      </Loaded>
    </>
  );
}

function Dataset({ route }: { route: Route }): JSX.Element {
  const listing = useApi("GET /v1/datasets/:dataset/revisions", {
    params: { dataset: route.item },
    query: { limit: MAX_LISTED },
  });
  const revisions = listing.data?.revisions ?? [];
  return revisions.length ? (
    <>
      <Chosen route={route} revisions={revisions} />
      <Revisions route={route} revisions={revisions} />
    </>
  ) : (
    <>
      <Header title={route.item} />
      <Loaded from={listing}>
        {() => (
          <Empty title="It has not been built">
            <Command words={["build", route.item]} />
          </Empty>
        )}
      </Loaded>
    </>
  );
}

const versionRow = ({ name, version, owner, configured, latest }: VersionListing): (JSX.Element | string)[] => [
  <span key="name" class="row">
    <a href={link(`datasets/${name}@${version}`)}>
      {name}@{version}
    </a>
    {!configured && <Badge>No longer declared</Badge>}
    {latest && <Flags manifest={latest} />}
  </span>,
  owner,
  ...(latest
    ? [time(latest.as_of), String(latest.revision), count(latest.rows), perLabel(latest.positives)]
    : ["Not built", "", "", ""]),
];

function Versions(): JSX.Element {
  return (
    <>
      <Header title="Datasets" />
      <Loaded from={useApi("GET /v1/datasets")}>
        {({ datasets }) =>
          datasets.length ? (
            <div class="card">
              <Table
                name="Datasets"
                textColumns={3}
                headings={["Dataset", "Owner", "As of", "Latest revision", "Examples", "Positives"]}
                rows={datasets.map(versionRow)}
              />
            </div>
          ) : (
            <Empty title="No dataset is declared">
              <p>
                Add one under <code>datasets</code> in <code>joinery.yaml</code>, and restart the server. If there is no
                such file, this writes one to start from.
              </p>
              <Command words={["init"]} />
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}

export const DatasetsPage = ({ route }: PageProps): JSX.Element =>
  route.item ? <Dataset route={route} /> : <Versions />;
