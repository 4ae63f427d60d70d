import type { JSX } from "preact";
import { loadFigures, percent, plural } from "../../../../lib/figures.ts";
import { roughDuration } from "../../../../lib/time/duration.ts";
import type { ManagedSourceListing, Run } from "../../../../schemas/types/api.ts";
import { useApi } from "../api.ts";
import { Badge, Card, Empty, Facts, Header, Loaded, Table, type Tone, time } from "../ui.tsx";

const REFRESH_MS = 5000;

const STATES: Record<Run["state"], [name: string, tone: Tone]> = {
  running: ["Running", ""],
  loaded: ["Loaded", "good"],
  refused: ["Refused", "bad"],
  failed: ["Failed", "bad"],
  interrupted: ["Interrupted", "warn"],
};

const KINDS: Record<Run["kind"], string> = {
  load: "Load",
  history: "History",
  rollback: "Rollback",
  rebuild: "Rebuild",
  partial: "Partial refresh",
  new: "New entities",
};

function resultOf({ progress, report, message }: Run): string {
  if (report) return `Version ${report.version}: ${loadFigures(report)}. ${report.failure ?? ""}`;
  return message ?? (progress ? `${progress.step}: ${percent(progress.done / (progress.total || 1))}` : "");
}

function Source({
  source: {
    name,
    type,
    owner,
    entity,
    attributes,
    schedule,
    versions: [served],
    runs,
  },
}: {
  source: ManagedSourceListing;
}): JSX.Element {
  return (
    <Card
      title={name}
      note={
        type === "vector" ? `A vector for each ${entity}` : `A snapshot of ${attributes.join(", ")} for each ${entity}`
      }
    >
      <Facts
        facts={{
          Owner: owner,
          Schedule: schedule ? <code>{schedule}</code> : "By hand",
          Serving: served
            ? `Version ${served.version}, ${plural(served.keys, "key")}, as of ${time(served.as_of)}`
            : "Nothing yet",
          Model: served?.model_version,
        }}
      />
      {runs.length > 0 && (
        <Table
          name={`Runs of ${name}`}
          textColumns={4}
          headings={["Started", "Run", "State", "Result", "Took"]}
          rows={runs.map((run) => [
            time(run.started_at),
            KINDS[run.kind],
            <Badge key="state" tone={STATES[run.state][1]}>
              {STATES[run.state][0]}
            </Badge>,
            resultOf(run),
            roughDuration(Date.parse(run.seen_at) - Date.parse(run.started_at)),
          ])}
        />
      )}
    </Card>
  );
}

export function LoadsPage(): JSX.Element {
  const listing = useApi("GET /v1/loads", { refreshMs: REFRESH_MS });
  return (
    <>
      <Header title="Loads" />
      <Loaded from={listing}>
        {({ sources }) =>
          sources.length > 0 ? (
            sources.map((source) => <Source key={source.name} source={source} />)
          ) : (
            <Empty title="No snapshot or vector is declared">
              <p>
                Add a file or a table under <code>sources</code> in <code>joinery.yaml</code>, or a feature with a{" "}
                <code>vector</code>.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
