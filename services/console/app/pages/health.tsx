import type { JSX } from "preact";
import { COUNTED_BY } from "../../../../jobs/quarantine/words.ts";
import { NONE, OTHER, sliceName } from "../../../../lib/alerts/slice.ts";
import { count, percent, plural } from "../../../../lib/figures.ts";
import { DAY, HOUR } from "../../../../lib/time/duration.ts";
import type { HealthCounts, HealthReport, HealthSlice, History, ListedAlert } from "../../../../schemas/types/api.ts";
import { useApi } from "../api.ts";
import { Chart, type Line } from "../chart.tsx";
import { daysQuery, type Period, PeriodPicker, periodOf } from "../period.tsx";
import { change, link, type Route } from "../route.ts";
import { Card, Empty, Header, Loaded, Notice, Select, Stats, Table } from "../ui.tsx";
import { AlertBanner, spanOf } from "./alerts.tsx";
import { Filters, filtersOf } from "./filters.tsx";
import type { PageProps } from "./props.ts";

type Measure = (counts: HealthCounts) => number | null;

const DEFAULT_RANGE = "7d";
const MAX_BANNERS = 3;
const SLICES: Record<string, string> = {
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

/** What the address asks for. */
interface View {
  route: Route;
  period: Period;
  by: string;
  /** The one value of `by` to look at. */
  show?: string;
  filters: Record<string, string>;
}

const nameOf = ({ value }: HealthSlice): string => value ?? NONE;

function Figures({ counts, scope }: { counts: HealthCounts; scope: string }): JSX.Element {
  const recovered = counts.recovered ? `, ${count(counts.recovered)} recovered` : "";
  const waiting = counts.outcomes_waiting ? `, ${count(counts.outcomes_waiting)} waiting for their impression` : "";
  return (
    <>
      <p class="quiet">{scope}</p>
      <Stats
        stats={[
          [
            "Outcomes matched",
            percent(counts.outcome_match_rate),
            `${count(counts.outcomes_unmatched)} unmatched${waiting}`,
          ],
          [
            "With a prediction",
            percent(counts.prediction_match_rate),
            `of ${plural(counts.impressions, "impression")}`,
          ],
          ["Duplicates", percent(shareOf("duplicates")(counts)), plural(counts.conflicts, "conflict")],
          ["Rejected", count(counts.rejected), `of ${plural(delivered(counts), "event")}${recovered}`],
        ]}
      />
      {counts.rejected + counts.recovered > 0 && <p class="quiet">{COUNTED_BY.health}</p>}
      {counts.placeholder_ids > 0 && (
        <Notice>
          {plural(counts.placeholder_ids, "event")} had a placeholder such as "undefined" for an id, which counts as
          having none.
        </Notice>
      )}
    </>
  );
}

function SliceTable({ report, view, scope }: { report: HealthReport; view: View; scope: string }): JSX.Element {
  const { slices = [], pooled_values } = report;
  const heading = SLICES[view.by] ?? view.by;
  const pooled = pooled_values ? ` ${OTHER} stands for ${plural(pooled_values, "less busy value")}.` : "";
  const linked = (name: string): JSX.Element | string =>
    name === OTHER ? name : <a href={link("health", { ...view.route.query, show: name })}>{name}</a>;
  return (
    <Card title={`By ${heading.toLowerCase()}`} note={`${scope} Choose a value to chart it.${pooled}`}>
      <Table
        name="Slices"
        headings={[
          ...[heading, "Impressions", "Predicted", "Outcomes", "Matched", "Waiting", "No id"],
          ...["Duplicates", "Conflicts", "Rejected", "Recovered"],
        ]}
        rows={slices.map((slice) => [
          linked(nameOf(slice)),
          count(slice.impressions),
          percent(slice.prediction_match_rate),
          count(slice.outcomes),
          percent(slice.outcome_match_rate),
          count(slice.outcomes_waiting),
          ...[slice.outcomes_without_id, slice.duplicates, slice.conflicts, slice.rejected, slice.recovered].map(count),
        ])}
      />
    </Card>
  );
}

function Report({ report, view, alerts }: { report: HealthReport; view: View; alerts: ListedAlert[] }): JSX.Element {
  const { totals, slices = [], pooled_values = 0 } = report;
  const { by, show, filters, period } = view;
  const shown = slices.find((slice) => nameOf(slice) === show);
  const chosen = { ...filters, ...(shown && { [by]: nameOf(shown) }) };
  const scopeOf = (slice: Record<string, string>): string => `Received ${period.words}, in ${sliceName(slice)}.`;
  const step = report.hours ? HOUR : DAY;
  const mayConcernChosen = ({ slice }: ListedAlert): boolean =>
    Object.entries(chosen).every(([name, value]) => !(name in slice) || (slice[name] || NONE) === value);
  const spans = alerts
    .filter(({ slice }) => !(slice.field || slice.job || slice.feature || slice.source))
    .filter(mayConcernChosen)
    .map(spanOf);

  const chart = (title: string, note: string, unit: "rate" | "count", lines: Line[]): JSX.Element => (
    <Card title={title} note={note}>
      {lines.some(({ points }) => points.some(([, value]) => value !== null)) ? (
        <Chart name={title} lines={lines} step={step} unit={unit} spans={spans} period={period.query} />
      ) : (
        <p class="quiet">Nothing to count in this period.</p>
      )}
    </Card>
  );
  const drawn = shown ? [shown] : slices.filter((slice) => slice.days);
  const all = slices.length + Math.max(0, pooled_values - 1);
  const which = shown
    ? `${by} ${show}`
    : drawn.length < all
      ? `the ${drawn.length} busiest of ${count(all)} values of ${by}`
      : `each ${by}`;
  const bySlice = (title: string, what: string, measure: Measure): JSX.Element => {
    const lines = drawn.flatMap((slice) => (measure(slice) === null ? [] : lineOf(nameOf(slice), slice, measure)));
    const note = `${what} ${scopeOf(filters)} Lines: all, and ${which}.`;
    return chart(title, note, "rate", [lineOf("all", report, measure), ...lines]);
  };
  const types = ["impressions", "predictions", "outcomes", "attributes"] as const;
  const faults = ["duplicates", "conflicts", "rejected"] as const;
  return (
    <>
      {show && !shown && (
        <Notice>{`No event has ${by} ${show} in this period, so what follows is not about it.`}</Notice>
      )}
      <Figures
        counts={shown ?? totals}
        scope={`${scopeOf(chosen)}${spans.length ? " Alerts are shaded in the charts." : ""}`}
      />
      <div class="grid">
        {bySlice("Outcome match rate", "Outcomes that found their impression.", (counts) => counts.outcome_match_rate)}
        {bySlice(
          "Prediction match rate",
          "Impressions that found their prediction.",
          (counts) => counts.prediction_match_rate,
        )}
        {chart(
          "Volume",
          `Distinct events each ${step === DAY ? "day" : "hour"}. ${scopeOf(chosen)}`,
          "count",
          types.map((type) => lineOf(type, shown ?? report, (counts) => counts[type])),
        )}
        {chart(
          "Copies and rejections",
          `As a share of all that was sent. ${scopeOf(chosen)}`,
          "rate",
          faults.map((fault) => lineOf(fault, shown ?? report, shareOf(fault))),
        )}
        {/* Only these fields are on both an impression and its outcomes. */}
        {["app_version", "platform"].includes(by) &&
          bySlice("Outcomes per impression", "A version that loses outcomes lies below the others.", (counts) =>
            counts.impressions ? counts.outcomes / counts.impressions : null,
          )}
      </div>
      <SliceTable report={report} view={view} scope={scopeOf(filters)} />
    </>
  );
}

function NoEvents({ view: { period, filters } }: { view: View }): JSX.Element {
  const isNarrowed = Boolean(period.query.from || period.query.to || Object.keys(filters).length);
  return (
    <Empty title={isNarrowed ? "No events in this range" : "No events yet"}>
      <p>
        {isNarrowed && (
          <>
            None was received {period.words}, in {sliceName(filters)}. Imported logs count from their own dates:{" "}
            <a href={link("health", { range: "all" })}>see all time</a>.{" "}
          </>
        )}
        To wire up an app, <a href={link("live")}>watch its events arrive</a>.
      </p>
    </Empty>
  );
}

/** The part of a period that lies on the days from `first` to `last`, to be drawn by the hour. */
function hoursOf(period: Period, first: string, last: string): Period {
  const days = daysQuery(first, last);
  const { from = days.from, to = days.to } = period.query;
  const query = {
    from: Date.parse(from) > Date.parse(days.from) ? from : days.from,
    to: Date.parse(to) < Date.parse(days.to) ? to : days.to,
  };
  return { ...period, query, isHourly: true };
}

function Counts({ view, alerts }: { view: View; alerts: ListedAlert[] }): JSX.Element {
  const { by, show, filters, period } = view;
  const query = { ...period.query, ...filters, by, show, hours: period.isHourly };
  return (
    <Loaded from={useApi("GET /v1/health", { query, refreshMs: REFRESH_MS })}>
      {(report) => {
        const [first, last] = [report.days[0]?.day, report.days.at(-1)?.day];
        if (!first || !last) return <NoEvents view={view} />;
        // A long period may hold only a few days of events, which would be a few points on a daily axis.
        if (!period.isHourly && Date.parse(last) - Date.parse(first) <= 2 * DAY)
          return <Counts view={{ ...view, period: hoursOf(period, first, last) }} alerts={alerts} />;
        return <Report report={report} view={view} alerts={alerts} />;
      }}
    </Loaded>
  );
}

export function HealthPage({ route, alerts }: PageProps): JSX.Element {
  const { by = "app_version", show } = route.query;
  const [period, filters] = [periodOf(route, DEFAULT_RANGE), filtersOf(route, Object.keys(SLICES))];
  const known = alerts.data?.alerts ?? [];
  const firing = known.filter(({ status }) => status === "firing");
  return (
    <>
      <Header title="Health">
        <PeriodPicker label="Received in" route={route} defaultRange={DEFAULT_RANGE} />
        <Select label="Slice by" value={by} options={SLICES} onChange={(by) => change(route, { by, show: null })} />
        <Filters route={route} filters={{ ...filtersOf(route, ["show"]), ...filters }} />
      </Header>
      {firing.slice(0, MAX_BANNERS).map((alert) => (
        <AlertBanner key={alert.id} alert={alert} />
      ))}
      {firing.length > MAX_BANNERS && (
        <p>
          <a href={link("alerts")}>See all {firing.length} alerts that fire</a>
        </p>
      )}
      {period.problem ? (
        <Notice tone="bad">{period.problem}</Notice>
      ) : (
        <Counts view={{ route, period, by, show, filters }} alerts={known} />
      )}
    </>
  );
}
