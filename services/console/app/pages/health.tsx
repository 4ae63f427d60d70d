import type { JSX } from "preact";
import type { HealthCounts, HealthReport, History } from "../../../../jobs/health/report.ts";
import { count, percent } from "../../../../lib/figures.ts";
import { DAY, HOUR } from "../../../../lib/time/duration.ts";
import { formatTime } from "../../../../lib/time/instant.ts";
import { useApi, withQuery } from "../api.ts";
import { Chart, type Line } from "../chart.tsx";
import { change, link } from "../route.ts";
import { Card, Empty, Header, Loaded, Select, Stats, Table } from "../ui.tsx";
import { AlertBanner, spanOf } from "./alerts.tsx";
import type { PageProps } from "./props.ts";

type Measure = (counts: HealthCounts) => number | null;

const RANGES = { "1d": "24 hours", "7d": "7 days", "30d": "30 days", all: "All time" };
const SLICES = {
  app_version: "App version",
  platform: "Platform",
  surface: "Surface",
  model_version: "Model version",
  action: "Action",
  schema_version: "Schema version",
  producer: "Producer",
};
const REFRESH_MS = 60_000;

const delivered = (counts: HealthCounts): number =>
  counts.impressions + counts.predictions + counts.outcomes + counts.attributes + counts.duplicates + counts.rejected;
const shareOf =
  (name: "duplicates" | "conflicts" | "rejected"): Measure =>
  (counts) =>
    counts[name] / delivered(counts) || 0;

function lineOf(name: string, { days = [], hours }: Partial<History>, measure: Measure): Line {
  const points = (hours ?? days).map((counts): Line["points"][number] => [
    Date.parse("hour" in counts ? counts.hour : counts.day),
    measure(counts),
  ]);
  return { name, points };
}

function Report({
  report,
  sliceName,
  spans,
}: {
  report: HealthReport;
  sliceName: string;
  spans: [number, number][];
}): JSX.Element {
  const { totals, slices = [] } = report;
  const step = report.hours ? HOUR : DAY;
  const bySlice = (measure: Measure): Line[] => {
    const drawn = slices.filter((slice) => slice.days && measure(slice) !== null);
    const lines = drawn.map((slice) => lineOf(slice.value ?? "(none)", slice, measure));
    return lines.length > 1 ? [lineOf("all", report, measure), ...lines] : lines;
  };
  const chart = (title: string, note: string, unit: "rate" | "count", lines: Line[]): JSX.Element => (
    <Card title={title} note={note}>
      {lines.length ? (
        <Chart name={title} lines={lines} step={step} unit={unit} spans={spans} />
      ) : (
        <p class="quiet">Nothing to count in this range.</p>
      )}
    </Card>
  );
  const types = ["impressions", "predictions", "outcomes", "attributes"] as const;
  const faults = ["duplicates", "conflicts", "rejected"] as const;
  return (
    <>
      <Stats
        stats={[
          ["Outcomes matched", percent(totals.outcome_match_rate), `${count(totals.outcomes_unmatched)} unmatched`],
          ["With a prediction", percent(totals.prediction_match_rate), `of ${count(totals.impressions)} impressions`],
          ["Duplicates", percent(shareOf("duplicates")(totals)), `${count(totals.conflicts)} conflicts`],
          ["Rejected", count(totals.rejected), `of ${count(delivered(totals))} events`],
        ]}
      />
      <div class="grid">
        {chart(
          "Outcome match rate",
          "Outcomes that found their impression. Alerts are shaded.",
          "rate",
          bySlice((counts) => counts.outcome_match_rate),
        )}
        {chart(
          "Prediction match rate",
          "Impressions that found their prediction.",
          "rate",
          bySlice((counts) => counts.prediction_match_rate),
        )}
        {chart(
          "Volume",
          `Distinct events each ${step === DAY ? "day" : "hour"}.`,
          "count",
          types.map((type) => lineOf(type, report, (counts) => counts[type])),
        )}
        {chart(
          "Copies and rejections",
          "As a share of all that was sent.",
          "rate",
          faults.map((fault) => lineOf(fault, report, shareOf(fault))),
        )}
      </div>
      <Card title={`By ${sliceName.toLowerCase()}`}>
        <Table
          name="Slices"
          headings={[
            sliceName,
            "Impressions",
            "Predicted",
            "Outcomes",
            "Matched",
            "No id",
            "Duplicates",
            "Conflicts",
            "Rejected",
          ]}
          rows={slices.map((slice) => [
            slice.value ?? "(none)",
            count(slice.impressions),
            percent(slice.prediction_match_rate),
            count(slice.outcomes),
            percent(slice.outcome_match_rate),
            ...[slice.outcomes_without_id, slice.duplicates, slice.conflicts, slice.rejected].map(count),
          ])}
        />
      </Card>
    </>
  );
}

export function HealthPage({ route, alerts }: PageProps): JSX.Element {
  const { range = "7d", by = "app_version" } = route.query;
  const days = Number.parseInt(range, 10);
  const step = days <= 7 ? HOUR : DAY;
  const from = days ? formatTime(Math.ceil((Date.now() - days * DAY) / step) * step) : undefined;
  const health = useApi<HealthReport>(withQuery("health", { from, by, hours: step === HOUR }), REFRESH_MS);
  const known = alerts.data?.alerts ?? [];
  const spans = known.filter(({ slice }) => !slice.field && !slice.job).map(spanOf);
  return (
    <>
      <Header title="Health">
        <Select label="Received in" value={range} options={RANGES} onChange={(range) => change(route, { range })} />
        <Select label="Slice by" value={by} options={SLICES} onChange={(by) => change(route, { by })} />
      </Header>
      {known
        .filter(({ status }) => status === "firing")
        .map((alert) => (
          <AlertBanner key={alert.id} alert={alert} />
        ))}
      <Loaded from={health}>
        {(report) =>
          report.days.length ? (
            <Report report={report} sliceName={SLICES[by as keyof typeof SLICES] ?? by} spans={spans} />
          ) : (
            <Empty title={from ? "No events in this range" : "No events yet"}>
              <p>
                {from && (
                  <>
                    Imported logs count from their own dates:{" "}
                    <a href={link("health", { range: "all" })}>see all time</a>.{" "}
                  </>
                )}
                To wire up an app, <a href={link("live")}>watch its events arrive</a>.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
