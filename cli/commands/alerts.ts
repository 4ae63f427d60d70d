import type { Command } from "commander";
import { impactLines } from "../../jobs/alerts/receivers.ts";
import { liftMessage, silenceMessage } from "../../jobs/alerts/silence-messages.ts";
import type { ListedAlert, SilenceResult, SilenceView } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, commandLine, type SharedOptions } from "../options.ts";
import { report } from "../output.ts";

function describeAlert(alert: ListedAlert): string {
  const { id, status, severity, title, summary, from, resolved_at, resolution, silenced_until, undelivered } = alert;
  return [
    `${status.toUpperCase()} ${id} (${severity}): ${title}, since ${from}`,
    summary,
    ...(resolved_at ? [`Resolved at ${resolved_at}. ${resolution}`] : []),
    ...(silenced_until ? [`Silenced until ${silenced_until}.`] : []),
    ...undelivered.map(({ receiver, error }) => `Not delivered to ${receiver}. ${error}.`),
    ...impactLines(alert),
    `Console: ${alert.console_url}`,
    `Runbook: ${alert.runbook_url}`,
  ].join("\n  ");
}

export const describeAlerts = (alerts: ListedAlert[]): string =>
  alerts.map(describeAlert).join("\n\n") || "No alert is firing.";

const describeSilence = (silence: SilenceView, options: SharedOptions): string =>
  `${silenceMessage(silence)}\n  To lift it: ${commandLine(options, `alerts silence ${silence.id} --for 0s`)}`;

const describeResult = (result: SilenceResult, options: SharedOptions): string =>
  [
    result.state === "silenced" ? silenceMessage(result) : liftMessage(result),
    ...result.wider.map((silence) => describeSilence(silence, options)),
  ].join("\n");

export function addAlerts(program: Command): void {
  const group = program.command("alerts").description("list, silence and test alerts");

  addCommand(group, "list", "run the health job, and show the alerts that fire", { isDefault: true })
    .option("--all", "also those that resolved in the last 30 days")
    .action(async (options: SharedOptions & { all?: boolean }) => {
      const { alerts, silences } = await withBackend(options, (backend, onProgress) =>
        backend.call("POST /v1/health/runs", { body: {}, onProgress }),
      );
      const shown = alerts.filter(({ status }) => options.all || status === "firing");
      report(options, shown, () =>
        [describeAlerts(shown), ...silences.map((silence) => describeSilence(silence, options))].join("\n\n"),
      );
    });

  addCommand(group, "silence <alert>", "keep an alert, by id, or a whole rule from the receivers")
    .option("--for <duration>", "how long; 0s lifts a silence", "4h")
    .option("--reason <text>", "for whoever is on call next")
    .action(async (alert: string, options: SharedOptions & { for: string; reason?: string }) => {
      const body = { alert, for: options.for, reason: options.reason };
      report(
        options,
        await withBackend(options, (backend) => backend.call("POST /v1/alerts/silences", { body })),
        (result) => describeResult(result, options),
      );
    });

  addCommand(group, "test [receiver]", "send a test alert and its resolution, to all receivers or one").action(
    async (receiver: string | undefined, options: SharedOptions) => {
      const { tests } = await withBackend(options, (backend) =>
        backend.call("POST /v1/alerts/tests", { body: { receiver } }),
      );
      report(options, tests, () => tests.map((test) => `${test.receiver}: ${test.error ?? "delivered"}`).join("\n"));
      if (tests.some(({ error }) => error)) process.exitCode = 1;
    },
  );
}
