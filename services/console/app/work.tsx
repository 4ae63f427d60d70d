import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";

/** A second press sooner than this is the other half of a double tap. */
const DOUBLE_TAP_MS = 500;

/** This also catches a double tap whose second half lands on a button that has just replaced the first. */
export const isSecondTap = ({ detail }: MouseEvent): boolean => detail > 1;

interface Work {
  isBusy: boolean;
  /** Does nothing while earlier work is under way. `run` gives the text to show, or throws. */
  start(run: () => Promise<string>): Promise<void>;
  /** What came of the work, to be placed beside its button. */
  status: JSX.Element;
}

export function useWork(): Work {
  // State alone is not enough: two presses can come before the next render.
  const isRunning = useRef(false);
  const [isBusy, setBusy] = useState(false);
  const [{ failed, text }, setResult] = useState<{ failed?: boolean; text?: string }>({});
  async function start(run: () => Promise<string>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setBusy(true);
    setResult({ text: "Working…" });
    const doubleTapOver = new Promise((resolve) => setTimeout(resolve, DOUBLE_TAP_MS));
    try {
      setResult({ text: await run() });
    } catch (error) {
      setResult({ failed: true, text: (error as Error).message });
    }
    await doubleTapOver;
    isRunning.current = false;
    setBusy(false);
  }
  const status = (
    <span role="status" class={failed ? "problem" : "quiet"}>
      {text}
    </span>
  );
  return { isBusy, start, status };
}
