import type { JSX } from "preact";
import type { Distribution, FieldHealth, FieldReport } from "../../../../jobs/health/field-report.ts";
import { count, percent } from "../../../../lib/figures.ts";
import { sumOf } from "../../../../lib/groups.ts";
import { roughDuration } from "../../../../lib/time/duration.ts";
import { useApi, withQuery } from "../api.ts";
import { change } from "../route.ts";
import { Badge, Bars, Card, Empty, Header, Loaded, Select, Table, time } from "../ui.tsx";
import type { PageProps } from "./props.ts";

const SLICES = { "": "Nothing", app_version: "App version", platform: "Platform", hour: "Hour" };
const NOTABLE_DRIFT = 0.3;
const TELLING_SAMPLE = 100;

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
      <Bars bars={bars} />
    </Card>
  );
}

const driftOf = ({ drift, sampled }: FieldHealth): number => (sampled >= TELLING_SAMPLE ? (drift ?? 0) : 0);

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

export function FieldsPage({ route }: PageProps): JSX.Element {
  const { by = "", find = "" } = route.query;
  return (
    <>
      <Header title="Fields">
        <label>
          Find a field
          <input
            type="search"
            value={find}
            onChange={({ currentTarget }) => change(route, { find: currentTarget.value })}
          />
        </label>
        <Select label="Slice by" value={by} options={SLICES} onChange={(by) => change(route, { by })} />
      </Header>
      <Loaded from={useApi<FieldReport>(withQuery("health/fields", { by }))}>
        {({ from, to, fields, arrival_delay, clock_skew }) =>
          arrival_delay.length ? (
            <>
              <Card
                title="Missing values and drift"
                note={`Received from ${time(from)} to ${time(to)}. Drift is the share of values that have moved since the week before. Percentiles are right to about 10%.`}
              >
                <Table
                  name="Fields"
                  textColumns={by ? 3 : 2}
                  headings={[
                    "Field",
                    "Of",
                    ...(by ? ["Slice"] : []),
                    "Drift",
                    "Missing",
                    "Median",
                    "90th percentile",
                    "Sampled",
                  ]}
                  rows={fields
                    .filter(({ field }) => field.includes(find))
                    .sort((a, b) => driftOf(b) - driftOf(a))
                    .map((field) => rowOf(field, Boolean(by)))}
                />
              </Card>
              <div class="grid">
                <Spread
                  title="Arrival delay"
                  note="From when an event happened to when it arrived. A grace should cover nearly all."
                  parts={arrival_delay}
                />
                <Spread
                  title="Clock skew"
                  note="How far devices' clocks were ahead, before they were corrected."
                  parts={clock_skew}
                />
              </div>
            </>
          ) : (
            <Empty title="No fields yet">
              <p>Once events arrive, this shows how often each field is missing and whether its values have moved.</p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
