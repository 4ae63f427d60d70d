import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { count, percent } from "../../../lib/figures.ts";
import { DAY, HOUR, SECOND } from "../../../lib/time/duration.ts";
import { formatDay, formatTime } from "../../../lib/time/instant.ts";
import { periodWords } from "./period.tsx";
import { Table } from "./ui.tsx";

export interface Line {
  name: string;
  points: [time: number, value: number | null][];
}

interface Props {
  name: string;
  lines: Line[];
  /** The time between two points. */
  step: number;
  /** A rate has gaps where there are no points, and a count is 0 there. */
  unit: "rate" | "count";
  /** The period that was asked for, as the API takes it. Without it, the chart ends at its last point. */
  period?: { from?: string; to?: string };
  /** Spans to shade, such as those of alerts. */
  spans?: [from: number, to: number][];
}

const HEIGHT = 190;
const DARK = matchMedia("(prefers-color-scheme: dark)");
// A canvas cannot read the style sheet's colours.
const THEMES = {
  light: {
    text: "#625f58",
    grid: "#edebe5",
    span: "#b3261e1c",
    lines: ["#2f66b8", "#c75b0c", "#1c8a5a", "#9146b5", "#b3264f", "#6b6b20", "#0b7f8c"],
  },
  dark: {
    text: "#a3a6ad",
    grid: "#282b32",
    span: "#ff9a9122",
    lines: ["#79aaf5", "#f0a868", "#62cf9a", "#c99af0", "#f58aa8", "#cfcf6b", "#5fd0dc"],
  },
};
const compact = new Intl.NumberFormat("en-US", { notation: "compact" });

const DASHES = [[], [7, 4], [2, 3]];
const TICK_GAPS = [
  HOUR,
  2 * HOUR,
  3 * HOUR,
  6 * HOUR,
  12 * HOUR,
  ...[1, 2, 4, 7, 14, 30, 60, 90, 180, 365, 730, 1825, 3650].map((days) => days * DAY),
];
const WHOLE_GAPS = Array.from({ length: 13 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();
/** A period that ends long after its last point would squeeze the points into a corner. */
const MAX_EMPTY_STEPS = 400;

/** Every step from the first point to the end of the period, so that traffic which has stopped is seen to stop. */
function timesOf({ lines, step, period }: Props): number[] {
  const known = lines.flatMap(({ points }) => points.map(([time]) => time)).sort((a, b) => a - b);
  const [first, last] = [known[0], known.at(-1)];
  if (first === undefined || last === undefined) return [];
  const end = period?.to ? Math.min(Date.parse(period.to) - 1, Date.now()) : period?.from ? Date.now() : last;
  const emptySteps = Math.max(0, Math.floor((end - last) / step));
  const length = (last - first) / step + 1 + (emptySteps <= MAX_EMPTY_STEPS ? emptySteps : 0);
  return Array.from({ length }, (_, index) => first + index * step);
}

function aligned(props: Props): { times: number[]; values: (number | null)[][] } {
  const { lines, unit } = props;
  const times = timesOf(props);
  const values = lines.map(({ points }) => {
    const byTime = new Map(points);
    return times.map((time) => byTime.get(time) ?? (unit === "count" ? 0 : null));
  });
  return { times, values };
}

const timeText = (time: number, step: number): string =>
  step < DAY ? formatTime(time).slice(0, 16).replace("T", " ") : formatDay(time);
const valueText = (value: number | null, unit: Props["unit"]): string =>
  unit === "rate" ? percent(value) : count(value ?? 0);

/** A value between two gaps has no line, and would be invisible without a point. */
const lonePoints = (values: (number | null)[]): number[] =>
  values.flatMap((value, index) =>
    value !== null && (values[index - 1] ?? values[index + 1] ?? null) === null ? index : [],
  );

function draw(holder: HTMLElement, props: Props): uPlot {
  const { lines, step, unit, spans = [] } = props;
  const theme = THEMES[DARK.matches ? "dark" : "light"];
  const { times, values } = aligned(props);
  const axis = {
    stroke: theme.text,
    grid: { stroke: theme.grid, width: 1 },
    ticks: { show: false },
    font: "12px Inter, system-ui, sans-serif",
  };
  const tick = (value: number): string =>
    unit === "rate" ? `${Number((100 * value).toPrecision(3))}%` : compact.format(value);
  // uPlot would stretch a single point's axis over years, so the range is given.
  const margin = times.length > 1 ? 0 : step;
  const [first, last] = [(times[0] ?? 0) - margin, (times.at(-1) ?? 0) + margin];
  const dayPart: [number, number] = last - first > 300 * DAY ? [0, 7] : [5, 10];
  const timeTick = (seconds: number): string =>
    formatTime(seconds * SECOND).slice(...(seconds % (DAY / SECOND) ? [11, 16] : dayPart));
  function shade(plot: uPlot): void {
    plot.ctx.fillStyle = theme.span;
    for (const span of spans) {
      const { left, top, width, height } = plot.bbox;
      const [from = 0, to = 0] = span.map((time) =>
        Math.min(Math.max(plot.valToPos(time / SECOND, "x", true), left), left + width),
      );
      plot.ctx.fillRect(from, top, to - from, height);
    }
  }
  const options: uPlot.Options = {
    width: holder.clientWidth,
    height: HEIGHT,
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * SECOND), "Etc/UTC"),
    scales: {
      x: { range: () => [first / SECOND, last / SECOND] },
      y: {
        range: (_plot, _least, most) => [
          0,
          unit === "rate" && most <= 1 ? Math.min(1.02, 1.15 * most || 1) : 1.1 * most || 1,
        ],
      },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 64,
        grid: { show: false },
        incrs: TICK_GAPS.filter((gap) => gap >= step).map((gap) => gap / SECOND),
        values: (_plot, ticks) => ticks.map(timeTick),
      },
      { ...axis, size: 58, ...(unit === "count" && { incrs: WHOLE_GAPS }), values: (_plot, ticks) => ticks.map(tick) },
    ],
    series: [
      { label: "UTC", value: (_plot, seconds) => (seconds ? timeText(seconds * SECOND, step) : "") },
      ...lines.map(
        ({ name }, index): uPlot.Series => ({
          label: name,
          stroke: theme.lines[index % theme.lines.length],
          width: 2,
          dash: DASHES[Math.floor(index / theme.lines.length) % DASHES.length],
          points: {
            show: true,
            filter: () => (times.length < 40 ? null : lonePoints(values[index] ?? [])),
            size: 4,
            fill: theme.lines[index % theme.lines.length],
          },
          value: (_plot, value) => (value === null ? "" : valueText(value, unit)),
        }),
      ),
    ],
    legend: { markers: { width: 0, fill: (_plot, series) => theme.lines[(series - 1) % theme.lines.length] ?? "" } },
    cursor: { drag: { x: false } },
    hooks: { drawClear: [shade] },
  };
  return new uPlot(options, [times.map((time) => time / SECOND), ...values], holder);
}

export function Chart(props: Props): JSX.Element {
  const { name, lines, step, unit } = props;
  const holder = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = holder.current as HTMLElement;
    let plot = draw(element, props);
    const redraw = (): void => {
      plot.destroy();
      plot = draw(element, props);
    };
    const sizes = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
    sizes.observe(element);
    DARK.addEventListener("change", redraw);
    return () => {
      sizes.disconnect();
      DARK.removeEventListener("change", redraw);
      plot.destroy();
    };
  }, [JSON.stringify(props)]);
  const { times, values } = aligned(props);
  const rows = times.map((time, index) => [
    timeText(time, step),
    ...values.map((line) => valueText(line[index] ?? null, unit)),
  ]);
  return (
    <div>
      <div ref={holder} role="img" aria-label={`${name}. The figures follow.`} />
      <details>
        <summary>
          Figures by {step < DAY ? "hour" : "day"}
          {times[0] !== undefined && `, ${periodWords(times[0], times[0] + times.length * step)}`}
        </summary>
        <Table name={name} headings={["UTC", ...lines.map((line) => line.name)]} rows={rows.reverse()} />
      </details>
    </div>
  );
}
