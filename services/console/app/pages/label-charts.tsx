import type { JSX } from "preact";
import { count, percent, plural } from "../../../../lib/figures.ts";
import { sumOf } from "../../../../lib/groups.ts";
import { DAY, HOUR } from "../../../../lib/time/duration.ts";
import type { DelayReport, LabelRates } from "../../../../schemas/types/api.ts";
import { useApi } from "../api.ts";
import { Chart, type Line } from "../chart.tsx";
import { ALL_TIME_FROM, type Period, spanWords } from "../period.tsx";
import { Bars, Card, Empty, Loaded } from "../ui.tsx";

interface Props {
  /** With its version, such as `feed@1`. */
  dataset: string;
  label: string;
  period: Period;
}

function ByTime({
  rates: { days, hours },
  label,
  covers,
}: {
  rates: LabelRates;
  label: string;
  covers: string;
}): JSX.Element {
  const unit = hours ? "hour" : "day";
  const points: Line["points"] = (hours ?? days).map((each) => [
    Date.parse("hour" in each ? each.hour : each.day),
    each.rates[label] ?? null,
  ]);
  return (
    <Card title={`Rate of ${label} by ${unit}`} note={`${covers}, weighted for sampling.`}>
      <Chart name="Label rate" step={hours ? HOUR : DAY} unit="rate" lines={[{ name: label, points }]} />
    </Card>
  );
}

function ByPosition({ rates, label, covers }: { rates: LabelRates; label: string; covers: string }): JSX.Element {
  const unplaced = rates.examples - sumOf(rates.positions, ({ examples }) => examples);
  const bars = rates.positions.map(({ position, last_position, examples, rates }) => ({
    name: last_position > position ? `${position} to ${last_position}` : String(position),
    size: rates[label] ?? 0,
    figure: percent(rates[label] ?? null),
    note: `of ${count(examples)}`,
  }));
  return (
    <Card
      title={`Rate of ${label} by position`}
      note={`${covers}, at ${plural(bars.length, "position")}. A steep fall is position bias.`}
    >
      {unplaced > 0 && <p class="quiet">Not shown: {plural(unplaced, "example")} with no position.</p>}
      <Bars name="Rates by position" bars={bars} />
    </Card>
  );
}

export function Rates({ dataset, revision, label, period }: Props & { revision: number }): JSX.Element {
  return (
    <Loaded
      from={useApi("GET /v1/datasets/:dataset/revisions/:revision/rates", {
        params: { dataset, revision },
        query: period.query,
      })}
    >
      {(rates) => {
        if (!rates.span) {
          return (
            <Empty title="No example in this period">
              <p>This revision has none that was shown in the period chosen: {period.words}.</p>
            </Empty>
          );
        }
        const covers = `${plural(rates.examples, "example")} shown ${spanWords(rates.span)}`;
        return (
          <div class="grid">
            <ByTime rates={rates} label={label} covers={covers} />
            <ByPosition rates={rates} label={label} covers={covers} />
          </div>
        );
      }}
    </Loaded>
  );
}

function Curve({ report: { sampled, labels }, label }: { report: DelayReport; label: string }): JSX.Element {
  const found = labels[label];
  const among = `the ${plural(sampled, "impression")} sampled`;
  if (!found) return <p>The configuration no longer has this label.</p>;
  if (sampled === 0) return <p>The store has no impression of this dataset from that period.</p>;
  if (found.positives === 0) return <p>None of {among} has had this outcome.</p>;
  const positives = `${plural(found.positives, "eventual positive")} among ${among}.`;
  if (found.curve.length === 0) return <p>{positives} They are too recent to give a curve.</p>;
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
      <Bars name="Delay curve" bars={bars} />
      <p class="quiet">
        {positives} {count(found.after_grace)} of {plural(found.outcomes, "outcome")} in the window came after the{" "}
        {found.grace} grace.
      </p>
    </>
  );
}

export function Delays({ dataset, label, period }: Props): JSX.Element {
  const { from = ALL_TIME_FROM, to } = period.query;
  return (
    <Card
      title={`Delay curve of ${label}`}
      note={`The share of eventual positives that each window would catch. It covers ${period.words}, in the events stored now and not in this revision.`}
    >
      <Loaded from={useApi("GET /v1/datasets/:dataset/delays", { params: { dataset }, query: { from, to } })}>
        {(report) => <Curve report={report} label={label} />}
      </Loaded>
    </Card>
  );
}
