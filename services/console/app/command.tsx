import type { JSX } from "preact";
import { shellWord } from "../../../lib/shell.ts";
import { useApi } from "./api.ts";
import { Copyable, Loaded } from "./ui.tsx";

/**
 * A command to copy, for the server's own store. `words` follow `joinery`, and are quoted for the shell. `within` puts
 * that line into a longer one.
 */
export function Command({ words, within }: { words: string[]; within?(line: string): string }): JSX.Element {
  return (
    <Loaded from={useApi("GET /v1/command")}>
      {({ program, data }) => {
        const line = `${program} ${[...words, "--data", data].map(shellWord).join(" ")}`;
        return (
          <Copyable name="the command" text={within?.(line) ?? line} hint="Run it where the server was started." />
        );
      }}
    </Loaded>
  );
}
