import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";

/** A second press sooner than this is the other half of a double tap. */
const DOUBLE_TAP_MS = 500;

/** This also catches a double tap whose second half lands on a button that has just replaced the first. */
export const isSecondTap = ({ detail }: MouseEvent): boolean => detail > 1;

interface Work {
  isBusy: boolean;
  /**
   * `run` returns the text to show, or throws. The call is ignored while earlier work is running, and when it repeats the
   * last call's `input` so soon that it is a double tap.
   */
  start(run: () => Promise<string>, input?: string): Promise<void>;
  /** The result or the error, to be placed beside its button. */
  status: JSX.Element;
}

export function useWork(): Work {
  // State alone is not enough: two presses can come before the next render.
  const isRunning = useRef(false);
  const [isBusy, setBusy] = useState(false);
  const [{ failed, text }, setResult] = useState<{ failed?: boolean; text?: string }>({});
  const recentPress = useRef<{ input?: string }>(undefined);
  async function start(run: () => Promise<string>, input?: string): Promise<void> {
    if (isRunning.current || (recentPress.current && recentPress.current.input === input)) return;
    const press = { input };
    [isRunning.current, recentPress.current] = [true, press];
    setBusy(true);
    setResult({ text: "Working…" });
    const doubleTapOver = new Promise((resolve) => setTimeout(resolve, DOUBLE_TAP_MS));
    try {
      setResult({ text: await run() });
    } catch (error) {
      setResult({ failed: true, text: (error as Error).message });
    }
    isRunning.current = false;
    await doubleTapOver;
    if (recentPress.current !== press) return;
    recentPress.current = undefined;
    setBusy(false);
  }
  const status = (
    <span role="status" class={failed ? "problem" : "quiet"}>
      {text}
    </span>
  );
  return { isBusy, start, status };
}
