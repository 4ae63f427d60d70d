import type { JSX } from "preact";
import { count, percent } from "../../../../lib/figures.ts";
import { durationOrDash } from "../../../../lib/time/duration.ts";
import type { FeatureListing } from "../../../../schemas/types/api.ts";
import { request, useApi } from "../api.ts";
import { Action, Badge, Card, Empty, Header, Loaded, Table, type Tone, time } from "../ui.tsx";
import type { PageProps } from "./props.ts";

const REFRESH_MS = 30_000;

const figure = (number: number | null = null): string =>
  number === null ? "-" : String(Number(number.toPrecision(3)));

function describe({
  definition: { attribute, aggregate, of, entity, window, half_life, delay },
}: FeatureListing): string {
  const span = typeof window === "object" ? ` over ${window.sliding ?? `each ${window.fixed}`}` : "";
  const what = attribute ?? `${aggregate}${of ? ` of ${of}` : ""}${span}${half_life ? `, half-life ${half_life}` : ""}`;
  return `${what}, by ${[entity].flat().join(" and ")}${delay ? `, ${delay} behind` : ""}`;
}

const nameOf = (feature: FeatureListing): JSX.Element => (
  <>
    <code>{feature.name}</code>
    <div class="quiet">{describe(feature)}</div>
  </>
);

const STATUSES: Record<FeatureListing["status"], [name: string, tone: Tone]> = {
  fresh: ["Fresh", "good"],
  stale: ["Stale", "bad"],
  no_data: ["No data", "warn"],
  not_checked: ["Not checked", ""],
};

function stateOf({ status, status_reason, budget, health }: FeatureListing): JSX.Element {
  const [name, tone] = STATUSES[status];
  return (
    <div>
      <div class="row">
        <Badge tone={tone}>{name}</Badge>
        {Number(health?.parity.differing) > 0 && <Badge tone="bad">Differs</Badge>}
        {!budget.met && <Badge tone="warn">Over budget</Badge>}
      </div>
      <div class="quiet">{status_reason}</div>
    </div>
  );
}

function sampleOf({ health }: FeatureListing): string {
  if (!health) return "-";
  return `${count(health.entities)} ${health.sampled_from === "feed" ? "in the feed" : `shown in ${health.window}`}`;
}

function checkedAt(features: FeatureListing[]): string {
  const at = features.find(({ health }) => health)?.health?.checked_at;
  return at ? `the check at ${time(at)}` : "the next check";
}

export function FeaturesPage({ alerts }: PageProps): JSX.Element {
  const report = useApi("GET /v1/features", { refreshMs: REFRESH_MS });

  async function check(): Promise<string> {
    await request("POST /v1/features/runs");
    await Promise.all([report.reload(), alerts.reload()]);
    return "Checked";
  }

  return (
    <>
      <Header title="Features">
        <Action run={check}>Check now</Action>
      </Header>
      <Loaded from={report}>
        {({ features }) =>
          features[0] ? (
            <>
              <Card
                title="Freshness"
                note={`As of ${checkedAt(features)}, in a sample of each feature's entities. Coverage is the share within the target.`}
              >
                <Table
                  name="Freshness"
                  textColumns={3}
                  headings={[
                    "Feature",
                    "State",
                    "Owner",
                    "Target",
                    "Median age",
                    "95% age",
                    "95% lag",
                    "Coverage",
                    "Entities",
                  ]}
                  rows={features.map((feature) => {
                    const { owner, definition, health } = feature;
                    return [
                      ...[nameOf(feature), stateOf(feature), owner, definition.freshness.target],
                      ...[health?.age_ms.p50, health?.age_ms.p95, health?.lag_ms.p95].map(durationOrDash),
                      ...[percent(health?.coverage ?? null), sampleOf(feature)],
                    ];
                  })}
                />
              </Card>
              <Card
                title="Serving"
                note={`Reads in the 15 minutes before ${checkedAt(features)}, and a sample of the values of the hour before it, computed again as a dataset would.`}
              >
                <Table
                  name="Serving"
                  headings={[
                    "Feature",
                    "Behind",
                    "Reads",
                    "Stale",
                    "Fell back",
                    "Checked",
                    "Differ",
                    "Largest difference",
                    "Shift",
                  ]}
                  rows={features.map(({ name, health }) => [
                    <code key="name">{name}</code>,
                    ...[
                      durationOrDash(health?.behind_ms),
                      count(health?.reads ?? 0),
                      percent(health?.stale_share ?? null),
                    ],
                    ...[
                      percent(health?.fallback_rate ?? null),
                      count(health?.parity.checked ?? 0),
                      count(health?.parity.differing ?? 0),
                    ],
                    ...[figure(health?.parity.largest_difference), percent(health?.parity.shift ?? null)],
                  ])}
                />
              </Card>
            </>
          ) : (
            <Empty title="No feature is declared">
              <p>
                Add one under <code>features</code> in <code>joinery.yaml</code>. It fills itself from the events that
                are stored.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
