import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { Loading } from "./api.ts";
import { isSecondTap, useWork } from "./work.tsx";

type Element = JSX.Element;
type Parent = { children?: ComponentChildren };
export type Tone = "good" | "warn" | "bad" | "";

export const time = (iso: string): string => `${iso.slice(0, 19).replace("T", "\u00a0")}\u00a0UTC`;

export const Header = ({ title, children }: Parent & { title: string }): Element => (
  <header class="row spread controls">
    <h1>{title}</h1>
    <div class="row controls">{children}</div>
  </header>
);

export const Card = ({ title, note, children }: Parent & { title: string; note?: string }): Element => (
  <section class="card">
    <div>
      <h2>{title}</h2>
      {note && <p class="quiet">{note}</p>}
    </div>
    {children}
  </section>
);

export const Badge = ({ tone = "", children }: Parent & { tone?: Tone }): Element => (
  <span class={`badge ${tone}`}>{children}</span>
);

/** Something that the reader must know before trusting the page. */
export const Notice = ({ tone = "warn", children }: Parent & { tone?: Tone }): Element => (
  <p class={`card ${tone}`} role={tone === "bad" ? "alert" : undefined}>
    {children}
  </p>
);

export const Empty = ({ title, children }: Parent & { title: string }): Element => (
  <section class="card empty">
    <h2>{title}</h2>
    {children}
  </section>
);

export const Stats = ({ stats }: { stats: [name: string, figure: string, note: string][] }): Element => (
  <div class="stats">
    {stats.map(([name, figure, note]) => (
      <div key={name} class="card">
        <span class="quiet">{name}</span>
        <span class="figure">{figure}</span>
        <span class="quiet">{note}</span>
      </div>
    ))}
  </div>
);

export const Facts = ({ facts }: { facts: Record<string, ComponentChildren> }): Element => (
  <dl class="facts">
    {Object.entries(facts).flatMap(([name, fact]) =>
      fact || fact === 0 ? [<dt key={name}>{name}</dt>, <dd key={`${name} is`}>{fact}</dd>] : [],
    )}
  </dl>
);

export const Json = ({ value }: { value: unknown }): Element =>
  useMemo(() => <pre>{JSON.stringify(value, null, 2)}</pre>, [value]);

/** A table with more columns than this does not fit a phone, and shows each row there as a block of labelled values. */
const MAX_PHONE_COLUMNS = 3;

/** The first `textColumns` are aligned left and the others right. */
export function Table(props: {
  name: string;
  headings: string[];
  rows: ComponentChildren[][];
  textColumns?: number;
}): Element {
  const { name, headings, rows, textColumns = 1 } = props;
  const alignment = (column: number): string => (column < textColumns ? "" : "number");
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so a keyboard must reach it
    <section class="scroll" tabIndex={0} aria-label={name}>
      <table class={headings.length > MAX_PHONE_COLUMNS ? "wide" : ""}>
        <thead>
          <tr>
            {headings.map((heading, column) => (
              <th key={column} scope="col" class={alignment(column)}>
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((cells, row) => (
            <tr key={row}>
              {cells.map((cell, column) => (
                <td key={column} class={alignment(column)} data-heading={headings[column]}>
                  {cell}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

interface Bar {
  name: string;
  size: number;
  figure: string;
  /** After the figure, such as how many it is a share of. */
  note?: string;
  marked?: boolean;
}

export function Bars({ name, bars }: { name: string; bars: Bar[] }): Element {
  const largest = Math.max(...bars.map(({ size }) => size)) || 1;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so a keyboard must reach it
    <section class="bars scroll" tabIndex={0} aria-label={name}>
      {bars.flatMap(({ name, size, figure, note, marked }) => [
        <span key={name} class={marked ? "marked" : ""}>
          {name}
        </span>,
        <span
          key={`${name} bar`}
          class={marked ? "bar marked" : "bar"}
          style={{ width: `${(100 * size) / largest}%` }}
        />,
        <span key={`${name} figure`} class="number">
          {figure} {note && <span class="quiet">{note}</span>}
        </span>,
      ])}
    </section>
  );
}

/** A value that is not among the options, as from an edited address, is added to them so that no other appears chosen. */
export function Select(props: {
  label: string;
  value: string;
  options: Record<string, string>;
  onChange(value: string): void;
}): Element {
  return (
    <label>
      {props.label}
      <select value={props.value} onChange={({ currentTarget }) => props.onChange(currentTarget.value)}>
        {!Object.hasOwn(props.options, props.value) && <option value={props.value}>{props.value}</option>}
        {Object.entries(props.options).map(([value, name]) => (
          <option key={value} value={value}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}

/** A button that shows the text that `run` returns, or its error. A double tap counts once. */
export function Action({ run, primary, children }: Parent & { run(): Promise<string>; primary?: boolean }): Element {
  const { isBusy, start, status } = useWork();
  const press = (event: MouseEvent): unknown => isSecondTap(event) || start(run);
  return (
    <>
      <button type="button" class={primary ? "primary" : ""} aria-disabled={isBusy} onClick={press}>
        {children}
      </button>
      {status}
    </>
  );
}

export function Copyable({ text, name, hint }: { text: string; name: string; hint?: string }): Element {
  async function copy(): Promise<string> {
    if (!isSecureContext) throw new Error("Browsers copy only over HTTPS. Select the text instead.");
    await navigator.clipboard.writeText(text);
    return "Copied";
  }
  return (
    <>
      <pre>{text}</pre>
      <div class="row">
        <Action run={copy}>Copy {name}</Action>
        {hint && <span class="quiet">{hint}</span>}
      </div>
    </>
  );
}

/** Shows the data once it is there, and above it any error in loading or refreshing it. */
export function Loaded<Data>({
  from,
  children,
}: {
  from: Loading<Data>;
  children(data: Data): ComponentChildren;
}): Element {
  return (
    <>
      {from.error && (
        <div class="card bad" role="alert">
          <div class="row spread">
            <p>
              {from.error}
              {from.data !== undefined && " What follows is from before."}
            </p>
            <button type="button" onClick={from.reload}>
              Try again
            </button>
          </div>
        </div>
      )}
      {from.data === undefined
        ? !from.error && (
            <p class="quiet" role="status">
              Loading…
            </p>
          )
        : children(from.data)}
    </>
  );
}
