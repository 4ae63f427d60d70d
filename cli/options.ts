import { existsSync } from "node:fs";
import { type Command, type CommandOptions, InvalidArgumentError } from "commander";
import { type Config, parseConfig } from "../lib/config/config.ts";
import { invocation } from "../lib/invocation.ts";
import { readTextFile } from "../lib/json/yaml-file.ts";
import { shellWord } from "../lib/shell.ts";
import type { TextFile } from "../schemas/types/api.ts";

export const DEFAULT_CONFIG = "joinery.yaml";
export const DEFAULT_DATA = ".joinery";

export const DEFAULT_PORT = 7340;

export interface Range {
  from?: string;
  to?: string;
}

export interface SharedOptions {
  config: string;
  data: string;
  json?: boolean;
}

/** Arguments that are trimmed: these names never begin or end with a space, but pasted text often does. */
const TRIMMED_ARGUMENTS = ["alert", "dataset", "feature", "name", "source"];

export function addCommand(program: Command, usage: string, description: string, options?: CommandOptions): Command {
  const command = program.command(usage, options);
  for (const argument of command.registeredArguments)
    if (TRIMMED_ARGUMENTS.includes(argument.name())) argument.argParser((text) => text.trim());
  return command
    .description(description)
    .option("--config <file>", "the configuration", DEFAULT_CONFIG)
    .option("--data <dir>", "the folder with the store, the keys and the hashing secret", DEFAULT_DATA)
    .option("--json", "print only the result, as JSON");
}

export const wholeNumber =
  (min: number, max: number) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };

/** Events can be collected before anything is configured, so only a file that was asked for must exist. */
export const readConfigFile = ({ config }: SharedOptions): TextFile =>
  config === DEFAULT_CONFIG && !existsSync(config) ? { name: config, text: "" } : readTextFile(config);

export const loadConfig = (options: SharedOptions): Config => parseConfig(readConfigFile(options));

/** A command for the user to paste, which reaches the same configuration and data folder as this one did. */
export function commandLine({ config, data }: SharedOptions, words: string): string {
  const given = [
    ...(config === DEFAULT_CONFIG ? [] : ["--config", config]),
    ...(data === DEFAULT_DATA ? [] : ["--data", data]),
  ];
  return [invocation(), words, ...given.map(shellWord)].join(" ");
}
