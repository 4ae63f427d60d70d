import type { Command } from "commander";
import { parseConfig } from "../../lib/config/config.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { readTextFile } from "../../lib/config/yaml-file.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { report } from "../output.ts";

export function addCheck(program: Command): void {
  addCommand(program, "check", "validate the configuration").action((options: SharedOptions) => {
    const datasets = parseConfig(readTextFile(options.config)).datasets.map(datasetKey);
    report(
      options,
      { valid: true, datasets },
      () => `${options.config} is valid. Datasets: ${datasets.join(", ") || "none"}`,
    );
  });
}
