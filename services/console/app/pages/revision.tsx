import type { JSX } from "preact";
import { wasWithdrawn } from "../../../../jobs/datasets/withdrawn.ts";
import { LEFT_OUT } from "../../../../lib/datasets/manifest.ts";
import { count, percent, plural } from "../../../../lib/figures.ts";
import type { LeftOutReason, Manifest } from "../../../../schemas/types/api.ts";
import { apiUrl } from "../api.ts";
import { Command } from "../command.tsx";
import { DownloadButton } from "../download.tsx";
import { type Period, spanWords } from "../period.tsx";
import { link } from "../route.ts";
import { Card, Copyable, Empty, Facts, Json, Notice, Stats, time } from "../ui.tsx";
import { Delays, Rates } from "./label-charts.tsx";

type Props = { manifest: Manifest };

const nameOf = ({ dataset, version }: Manifest): string => `${dataset}@${version}`;

/** The alerts over its span whose impressions the dataset does not exclude. */
export const openAlerts = ({ alerts }: Manifest): Manifest["alerts"] => alerts.filter(({ excluded }) => !excluded);

function Remarks({ manifest }: Props): JSX.Element {
  const mistyped = Object.entries(manifest.mistyped_values).filter(([, examples]) => examples > 0);
  return (
    <>
      {manifest.warnings.map((warning) => (
        <Notice key={warning}>{warning}</Notice>
      ))}
      {openAlerts(manifest).map(({ id, summary }) => (
        <Notice key={id}>
          This revision spans <a href={link(`alerts/${id}`)}>an alert</a>, so some examples may be wrong. {summary}
        </Notice>
      ))}
      {mistyped.map(([feature, examples]) => (
        <Notice key={feature}>
          {feature} is null in {plural(examples, "example")} whose value had another type.
        </Notice>
      ))}
      {manifest.rebuilt_because && (
        <Notice tone="">Every example was computed again. {manifest.rebuilt_because}</Notice>
      )}
      {manifest.altered.map(({ by, at, rows_removed }) => (
        <Notice key={by} tone="">
          It has lost {plural(rows_removed, "example")} to {by}, the last at {time(at)}.
        </Notice>
      ))}
    </>
  );
}

function GetIt({ manifest }: Props): JSX.Element {
  const { dataset, version, revision } = manifest;
  const file = `${dataset}-v${version}-r${revision}.parquet`;
  const params = { dataset: nameOf(manifest), revision };
  const url = JSON.stringify(apiUrl("GET /v1/datasets/:dataset/revisions/:revision/examples", { params }));
  return (
    <Card title="Get it" note="The whole revision, whatever the period above.">
      <DownloadButton key={url} {...params} />
      <Command words={["pull", nameOf(manifest), "--revision", String(revision), "-o", file]} />
      <Copyable
        name="the pandas line"
        hint="JOINERY_KEY holds the reader key."
        text={`import os, pandas\nframe = pandas.read_parquet(${url}, storage_options={"Authorization": "Bearer " + os.environ["JOINERY_KEY"]})`}
      />
    </Card>
  );
}

function LeftOut({ manifest }: Props): JSX.Element {
  const reasons = Object.entries(manifest.left_out)
    .filter(([, number]) => number > 0)
    .map(([reason, number]) => [reason, `${count(number)} ${LEFT_OUT[reason as LeftOutReason]}`]);
  return (
    <Card title="Left out" note={`Of the impressions received by ${time(manifest.as_of)}.`}>
      {reasons.length ? <Facts facts={Object.fromEntries(reasons)} /> : <p>None.</p>}
      <details>
        <summary>The whole manifest</summary>
        <Json value={manifest} />
      </details>
    </Card>
  );
}

export function Revision({
  manifest,
  revisions,
  label,
  period,
}: Props & { revisions: Manifest[]; label: string; period: Period }): JSX.Element {
  const { rows, span, revision } = manifest;
  if (manifest.expired_at) {
    const [title, reason] = wasWithdrawn(manifest, revisions)
      ? ["This revision was withdrawn", "Its definition was corrected"]
      : ["This revision has expired", "It was superseded and never pulled"];
    return (
      <Empty title={title}>
        <p>
          {reason}, and its examples were removed at {time(manifest.expired_at)}.
        </p>
      </Empty>
    );
  }
  const positives = manifest.positives[label] ?? 0;
  const isSampled = manifest.left_out.sampled > 0;
  return (
    <>
      <Remarks manifest={manifest} />
      <Stats
        stats={[
          ["Examples", count(rows), span ? `In all, shown ${spanWords(span)}` : "None yet"],
          [
            `Positive for ${label}`,
            count(positives),
            rows ? `${percent(positives / rows)} of all its examples${isSampled ? ", after sampling" : ""}` : "",
          ],
          [
            "Labels changed",
            revision > 1 ? count(manifest.labels_changed[label] ?? 0) : "-",
            revision > 1 ? `for ${label}, since the revision before` : "This is the first revision",
          ],
          ["Outcomes matched", percent(manifest.outcome_match_rate), "of all actions, over its whole span"],
        ]}
      />
      {rows ? (
        <Rates dataset={nameOf(manifest)} revision={revision} label={label} period={period} />
      ) : (
        <Empty title="This revision is empty">
          <p>{manifest.empty_because}</p>
        </Empty>
      )}
      <div class="grid">
        <div class="stack">
          <Delays dataset={nameOf(manifest)} label={label} period={period} />
          <LeftOut manifest={manifest} />
        </div>
        <GetIt manifest={manifest} />
      </div>
    </>
  );
}
