import type { Command } from "commander";
import type { ClockStatus } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { report, table } from "../output.ts";

function describeClock({ time, wall_clock, jumped, builds_wait, retention_waits }: ClockStatus): string {
  const times = table([
    ["Joinery's time", time],
    ["the machine's clock", wall_clock],
  ]);
  return `${times}\n\n${[jumped, builds_wait, retention_waits].filter(Boolean).join("\n") || "No jump is in doubt."}`;
}

export function addClock(program: Command): void {
  const group = program.command("clock").description("show whether the clock has jumped, and accept it");

  addCommand(group, "show", "show Joinery's time beside the machine's", { isDefault: true }).action(
    async (options: SharedOptions) => {
      const status = await withBackend(options, (backend) => backend.call("GET /v1/clock"));
      report(options, status, describeClock);
    },
  );

  addCommand(group, "accept", "say that the machine's clock is right, so that retention and builds go by it").action(
    async (options: SharedOptions) => {
      const status = await withBackend(options, (backend) => backend.call("POST /v1/clock/acceptances"));
      report(options, status, describeClock);
    },
  );
}
