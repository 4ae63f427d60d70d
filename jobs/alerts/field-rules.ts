import type { Slice } from "../../lib/alerts/slice.ts";
import { count, percent } from "../../lib/figures.ts";
import { groupBy } from "../../lib/groups.ts";
import { DAY } from "../../lib/time/duration.ts";
import { NOT_FIELDS, SAMPLE } from "../health/fields.ts";
import { addInto, chanceDistance, distance, type Histogram, PRESENT, quantile, sizeOf } from "../health/histogram.ts";
import { type FieldCell, LOOKBACK } from "./cells.ts";
import { investigate, type Judge } from "./investigate.ts";
import { judgeShares, type ShareCell, type ShareRule } from "./shares.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

type ByPlatform = Map<string | undefined, Histogram>;

const SUBJECT = ["type", "kind", "field"];
const SUSPECTS = [[], ["app_version"], ["platform"], ["app_version", "platform"]];
/** Not watched here: `match_rate_fell` and `predictions_missing` alert when these go missing. */
const JOIN_KEYS = ["impression_id", "request_id"];
/** The events of one visit are much alike, so about this many count as one independent sample. */
const CLUSTER_SIZE = 5;
/**
 * A median that moves by this factor means a changed unit, such as seconds for milliseconds. No daily cycle does that.
 */
const UNIT_RATIO = 40;

const fieldName = ({ type, kind, field }: Slice): string => `${field} of ${`${kind} ${type}`.trim()}s`;

export function watchVanishing(fields: FieldCell[], watch: Watch): Verdicts {
  const periodAndRelease = ({ slice, period }: FieldCell): string =>
    `${period}\0${slice.platform}\0${slice.app_version}`;
  // Attribute events are left out: each sets only some attributes, so a missing one means nothing.
  const kinds = groupBy(
    fields.filter(({ slice }) => slice.type !== "attribute"),
    ({ slice }) => `${slice.type} ${slice.kind}`,
  );
  const cells = [...kinds.values()].flatMap((ofKind) => {
    const byField = groupBy(ofKind, ({ slice }) => slice.field ?? "");
    return [...byField].flatMap(([field, found]): ShareCell[] => {
      if ([...NOT_FIELDS, ...JOIN_KEYS].includes(field)) return [];
      const present = new Map(found.map((cell) => [periodAndRelease(cell), cell.events]));
      return (byField.get(SAMPLE) ?? []).map((sample) => ({
        ...sample,
        slice: { ...sample.slice, field },
        stratum: sample.slice.platform ?? "",
        bad: Math.max(0, sample.events - (present.get(periodAndRelease(sample)) ?? 0)),
      }));
    });
  });
  const judgeAgainst = (reference: ShareCell[]): Judge<ShareCell> => {
    const rule: ShareRule = {
      clusterSize: CLUSTER_SIZE,
      burst: 0,
      limit: (usual, change) => 1 - (1 - usual) * (1 - change),
      describe: (share, usual, events) =>
        `${fieldName(reference[0]?.slice ?? {})} is in ${percent(1 - share)} of ${count(events)} events, down from ${percent(1 - usual)}`,
    };
    return judgeShares(rule, watch.tuning, reference);
  };
  return investigate(
    { cells, readCells: fields, subject: SUBJECT, suspects: SUSPECTS, olderVersionsOnly: true, judgeAgainst },
    watch,
  );
}

function addCells(totals: ByPlatform, cells: FieldCell[]): ByPlatform {
  for (const { slice, histogram } of cells)
    totals.set(slice.platform, addInto(totals.get(slice.platform) ?? new Map(), histogram));
  return totals;
}

interface Comparison {
  own: Histogram;
  usual: Histogram;
  moved: number;
  /** How many independent values the comparison amounts to. */
  effectiveSampleSize: number;
}

/**
 * Compares `own` with `others`, platform by platform. It skips platforms where `others` has fewer than `minSize`
 * values. `withoutOwn` subtracts `own` from `others` first.
 */
function compare(own: ByPlatform, others: ByPlatform, withoutOwn: boolean, minSize: number): Comparison | undefined {
  const [mine, usual] = [new Map(), new Map()];
  let available = 0;
  for (const [platform, histogram] of own) {
    const other = addInto(new Map(others.get(platform)), histogram, withoutOwn ? -1 : 0);
    const size = sizeOf(other);
    if (size < minSize) continue;
    available += size;
    addInto(mine, histogram);
    addInto(usual, other, sizeOf(histogram) / size);
  }
  if (available === 0) return undefined;
  return {
    own: mine,
    usual,
    moved: distance(mine, usual),
    effectiveSampleSize: 1 / (1 / sizeOf(mine) + 1 / available) / CLUSTER_SIZE,
  };
}

function describeDrift(slice: Slice, { own, usual, moved }: Comparison): string {
  const [now, before] = [quantile(own, 0.5), quantile(usual, 0.5)];
  const medians =
    now !== null && before !== null && now !== before ? `: the median is about ${now}, and was about ${before}` : "";
  return `${percent(moved)} of ${count(sizeOf(own))} values of ${fieldName(slice)} have moved${medians}`;
}

function hasOtherUnit({ own, usual }: Comparison): boolean {
  const ratio = Number(quantile(own, 0.5)) / Number(quantile(usual, 0.5));
  return ratio > 0 && Number.isFinite(ratio) && Math.max(ratio, 1 / ratio) >= UNIT_RATIO;
}

function judgeDrift({ tuning: { change, min_sample }, now }: Watch, reference: FieldCell[]): Judge<FieldCell> {
  const totals = addCells(new Map(), reference);

  /**
   * Many fields follow the time of day or the weekday, so a drift must differ from the same hours of every earlier day,
   * and from the other slices now. With nothing to compare with, only an obvious drift counts.
   */
  function isUnlikeEveryDay(own: ByPlatform, from: number, isObvious: boolean): boolean {
    const days = Array.from({ length: LOOKBACK / DAY - 1 }, (_, index) => (index + 1) * DAY).flatMap((back) => {
      if (!reference.some(({ first }) => first <= from - back)) return [];
      const sameHours = reference.filter(({ period }) => period >= from - back && period <= now - back);
      return compare(own, addCells(new Map(), sameHours), false, min_sample / 4) ?? [];
    });
    const otherSlicesNow = compare(
      own,
      addCells(
        new Map(),
        reference.filter(({ period }) => period >= from),
      ),
      true,
      min_sample / 4,
    );
    const comparisons = otherSlicesNow ? [...days, otherSlicesNow] : days;
    return (comparisons.length > 0 || isObvious) && comparisons.every(({ moved }) => moved >= change);
  }

  return (periods, isInReference, slice) => {
    const own: ByPlatform = new Map();
    return periods.flatMap(([from, cells]) => {
      const found = compare(addCells(own, cells), totals, isInReference, min_sample);
      if (!found) return [];
      const isSinceRelease = (): boolean =>
        Boolean(slice.app_version) &&
        !reference.some((cell) => cell.period < from && cell.slice.app_version === slice.app_version);
      const isFar = isInReference && found.moved >= change + chanceDistance(found.usual, found.effectiveSampleSize);
      return {
        from,
        sample: sizeOf(found.own),
        score: 2 * found.effectiveSampleSize * found.moved ** 2,
        alarming: isFar && isUnlikeEveryDay(own, from, isSinceRelease() || hasOtherUnit(found)),
        normal: found.moved < change / 2,
        describe: () => describeDrift(slice, found),
      };
    });
  };
}

export function watchDrift(fields: FieldCell[], watch: Watch): Verdicts {
  const cells = fields.filter(
    ({ slice, histogram }) =>
      !NOT_FIELDS.includes(slice.field ?? "") && !(histogram.size === 1 && histogram.has(PRESENT)),
  );
  return investigate(
    {
      cells,
      readCells: fields,
      subject: SUBJECT,
      suspects: SUSPECTS,
      olderVersionsOnly: true,
      judgeAgainst: (reference) => judgeDrift(watch, reference),
    },
    watch,
  );
}
