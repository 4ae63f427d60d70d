import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { isSecondTap, useWork } from "./work.tsx";

/** Ids and keys are exact, so a phone must not correct them. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", autocorrect: "off", spellcheck: false } as const;

/** Without the spaces, line ends and zero-width characters that come along with pasted text. */
export const trimmed = (text: string): string =>
  text.replace(/^[\s\u200b\u2060]+/, "").replace(/(?<![\s\u200b\u2060])[\s\u200b\u2060]+$/, "");

/** The values of a form's named fields, trimmed. */
export const valuesOf = (form: HTMLFormElement): Record<string, string> =>
  Object.fromEntries(Array.from(new FormData(form) as never, ([name, value]) => [name, trimmed(String(value))]));

/** Fields and a button. It runs one submission at a time, and shows the text that `run` returns or its error. */
export function Form(props: {
  button: string;
  primary?: boolean;
  run(values: Record<string, string>, form: HTMLFormElement): Promise<string>;
  children?: ComponentChildren;
}): JSX.Element {
  const { isBusy, start, status } = useWork();
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    const values = valuesOf(form);
    void start(() => props.run(values, form), JSON.stringify(values));
  }
  return (
    <form class="row controls" onSubmit={submit}>
      {props.children}
      <button
        type="submit"
        class={props.primary ? "primary" : ""}
        aria-disabled={isBusy}
        onClick={(event) => isSecondTap(event) && event.preventDefault()}
      >
        {props.button}
      </button>
      {status}
    </form>
  );
}

/** A required id in a `Form`. The browser holds its text, so no refresh of the page's data can wipe it. */
export const IdField = ({ label, name }: { label: string; name: string }): JSX.Element => (
  <label class="grow">
    {label}
    <input name={name} required pattern=".*\S.*" title="More than spaces" {...VERBATIM} />
  </label>
);

const TYPING_PAUSE_MS = 250;

/**
 * Calls `onChange` with the trimmed text after a pause in typing, or on Enter. Only an outside change of `value`
 * replaces the text.
 */
export function TextFilter(props: {
  label: string;
  value: string;
  size?: number;
  onChange(value: string): void;
}): JSX.Element {
  const { label, value, size } = props;
  const [text, setText] = useState(value);
  const [timer, reported, latest] = [useRef(0), useRef(value), useRef(props)];
  latest.current = props;
  useEffect(() => {
    if (value === reported.current) return;
    clearTimeout(timer.current);
    reported.current = value;
    setText(value);
  }, [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  function report(typed: string): void {
    clearTimeout(timer.current);
    if (trimmed(typed) === reported.current) return;
    reported.current = trimmed(typed);
    latest.current.onChange(reported.current);
  }
  function type(typed: string): void {
    setText(typed);
    clearTimeout(timer.current);
    timer.current = window.setTimeout(report, TYPING_PAUSE_MS, typed);
  }
  return (
    <label>
      {label}
      <input
        type="search"
        size={size}
        value={text}
        {...VERBATIM}
        onInput={({ currentTarget }) => type(currentTarget.value)}
        onChange={({ currentTarget }) => report(currentTarget.value)}
      />
    </label>
  );
}
