import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { count, percent, plural } from "../../../../lib/figures.ts";
import { sumOf } from "../../../../lib/groups.ts";
import { roughDuration } from "../../../../lib/time/duration.ts";
import type { Distribution, FieldHealth } from "../../../../schemas/types/api.ts";
import { useApi } from "../api.ts";
import { TextFilter } from "../forms.tsx";
import { ALL_TIME_FROM, LATEST, PeriodPicker, periodOf, periodWords } from "../period.tsx";
import { change, link, unknownChoice } from "../route.ts";
import { Badge, Bars, Card, Empty, Header, Loaded, Notice, Select, Table } from "../ui.tsx";
import type { PageProps } from "./props.ts";

const SLICES = { "": "Nothing", app_version: "App version", platform: "Platform", day: "Day", hour: "Hour" };
const NOTABLE_DRIFT = 0.3;
const MIN_DRIFT_SAMPLE = 100;
const ROWS_AT_A_TIME = 200;

function Spread({ title, note, parts }: { title: string; note: string; parts: Distribution[] }): JSX.Element {
  const edges = parts[0]?.bins.map(({ below_ms }) => below_ms) ?? [];
  const sizes = edges.map((_, bin) => sumOf(parts, ({ bins }) => bins[bin]?.events ?? 0));
  const bars = sizes.map((size, bin) => {
    const [from, to] = [edges[bin - 1], edges[bin]].map((edge) => edge && roughDuration(edge));
    return {
      name: from && to ? `${from} to ${to}` : from ? `over ${from}` : `under ${to}`,
      size,
      figure: percent(size / sumOf(sizes, Number)),
    };
  });
  return (
    <Card title={title} note={note}>
      {sizes.some(Boolean) ? <Bars name={`Spread of ${title}`} bars={bars} /> : <p>No event tells it.</p>}
    </Card>
  );
}

const driftOf = ({ drift, sampled }: FieldHealth): number => (sampled >= MIN_DRIFT_SAMPLE ? (drift ?? 0) : 0);

function rowOf(field: FieldHealth, isSliced: boolean): (JSX.Element | string)[] {
  return [
    <code key="field">{field.field}</code>,
    `${field.kind ?? ""} ${field.type}s`,
    ...(isSliced ? [field.slice ?? "(none)"] : []),
    driftOf(field) >= NOTABLE_DRIFT ? (
      <Badge key="drift" tone="warn">
        {percent(field.drift)}
      </Badge>
    ) : (
      percent(field.drift)
    ),
    percent(field.missing),
    ...[field.p50, field.p90].map((value) => String(value ?? "-")),
    count(field.sampled),
  ];
}

function FieldTable(props: { fields: FieldHealth[]; find: string; isSliced: boolean }): JSX.Element {
  const { fields, find, isSliced } = props;
  const [limit, setLimit] = useState(ROWS_AT_A_TIME);
  const found = fields
    .filter(({ field }) => field.toLowerCase().includes(find.toLowerCase()))
    .sort((a, b) => driftOf(b) - driftOf(a));
  if (found.length === 0)
    return <p>{find ? `No field has "${find}" in its name.` : "These events have no fields to watch."}</p>;
  const figures = ["Drift", "Missing", "Median", "90th percentile", "Sampled"];
  return (
    <>
      <Table
        name="Fields"
        textColumns={isSliced ? 3 : 2}
        headings={["Field", "Of", ...(isSliced ? ["Slice"] : []), ...figures]}
        rows={found.slice(0, limit).map((field) => rowOf(field, isSliced))}
      />
      {found.length > limit && (
        <div class="row">
          <button type="button" onClick={() => setLimit(limit + ROWS_AT_A_TIME)}>
            Show more
          </button>
          <span class="quiet">{plural(found.length - limit, "row")} with less drift not shown.</span>
        </div>
      )}
    </>
  );
}

function Report({ query, by, find }: { query: { from?: string; to?: string }; by: string; find: string }): JSX.Element {
  return (
    <Loaded from={useApi("GET /v1/health/fields", { query: { ...query, by } })}>
      {({ from, to, fields, arrival_delay, clock_skew }) => {
        const received = `Received in: ${periodWords(Date.parse(from) || undefined, Date.parse(to))}.`;
        if (fields.length + arrival_delay.length === 0) {
          return query.from ? (
            <Empty title="No events in this period">
              <p>
                <a href={link("fields", { by, find })}>See the latest day that had some</a>.
              </p>
            </Empty>
          ) : (
            <Empty title="No fields yet">
              <p>Once events arrive, this shows how often each field is missing and whether its values have moved.</p>
            </Empty>
          );
        }
        return (
          <>
            <Card
              title="Missing values and drift"
              note={`${received} Drift is the share of values that have moved since the week before that. Percentiles are right to about 10%.`}
            >
              <FieldTable fields={fields} find={find} isSliced={Boolean(by)} />
            </Card>
            <div class="grid">
              <Spread
                title="Arrival delay"
                note={`From when an event happened to when it arrived. A grace should cover nearly all. ${received} All slices together.`}
                parts={arrival_delay}
              />
              <Spread
                title="Clock skew"
                note={`How far devices' clocks were ahead, before they were corrected. ${received} All slices together.`}
                parts={clock_skew}
              />
            </div>
          </>
        );
      }}
    </Loaded>
  );
}

export function FieldsPage({ route }: PageProps): JSX.Element {
  const { by = "", find = "", range = LATEST } = route.query;
  const period = periodOf(route, LATEST);
  const isLatest = range === LATEST && !period.query.to;
  const { from = isLatest ? undefined : ALL_TIME_FROM, to } = period.query;
  const problem = period.problem ?? unknownChoice("slice", by, SLICES);
  return (
    <>
      <Header title="Fields">
        <TextFilter label="Find a field" value={find} onChange={(find) => change(route, { find }, { replace: true })} />
        <PeriodPicker label="Received in" route={route} defaultRange={LATEST} />
        <Select label="Slice by" value={by} options={SLICES} onChange={(by) => change(route, { by })} />
      </Header>
      {problem ? <Notice tone="bad">{problem}</Notice> : <Report query={{ from, to }} by={by} find={find} />}
    </>
  );
}
