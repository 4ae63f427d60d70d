import type { JSX } from "preact";
import { shellWord } from "../../../lib/shell.ts";
import { Copyable } from "./ui.tsx";

/** A `joinery` command to copy. Each of `words` is quoted for the shell. */
export const Command = ({ words }: { words: string[] }): JSX.Element => (
  <Copyable name="the command" text={`npx joinery ${words.map(shellWord).join(" ")}`} />
);
