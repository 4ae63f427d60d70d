import { Command } from "commander";
import { messageOf, UserError } from "../lib/user-error.ts";
import { VERSION } from "../lib/version.ts";
import { addAlerts } from "./commands/alerts.ts";
import { addBackup } from "./commands/backup.ts";
import { addBuild } from "./commands/build.ts";
import { addCheck } from "./commands/check.ts";
import { addClock } from "./commands/clock.ts";
import { addDatasets } from "./commands/datasets.ts";
import { addDemo } from "./commands/demo.ts";
import { addFeatures } from "./commands/features.ts";
import { addHealth } from "./commands/health.ts";
import { addImport } from "./commands/import.ts";
import { addInit } from "./commands/init.ts";
import { addKeys } from "./commands/keys.ts";
import { addSnapshot, addVectors } from "./commands/loads.ts";
import { addPrivacy } from "./commands/privacy.ts";
import { addPull } from "./commands/pull.ts";
import { addQuarantine } from "./commands/quarantine.ts";
import { addRetention } from "./commands/retention.ts";
import { addServe } from "./commands/serve.ts";
import { addTrace } from "./commands/trace.ts";
import { warn } from "./output.ts";

const program = new Command("joinery")
  .description("Turns impressions, predictions and outcomes into training data that can be trusted.")
  .version(VERSION)
  .showHelpAfterError("Add --help to see the options.")
  .addHelpText(
    "after",
    "\nWith JOINERY_URL and JOINERY_KEY set, the commands that read or change data use that server.",
  );

for (const add of [
  addDemo,
  addInit,
  addCheck,
  addKeys,
  addServe,
  addImport,
  addBuild,
  addDatasets,
  addPull,
  addHealth,
  addFeatures,
  addSnapshot,
  addVectors,
  addAlerts,
  addTrace,
  addQuarantine,
  addPrivacy,
  addRetention,
  addClock,
  addBackup,
])
  add(program);

// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  const explainsItself = error instanceof UserError || (error instanceof Error && "syscall" in error);
  warn(explainsItself ? messageOf(error) : String((error as Error).stack ?? error));
  process.exitCode = 1;
}
