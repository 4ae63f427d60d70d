import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Command } from "commander";
import { UserError } from "../../lib/user-error.ts";
import { addCommand, commandLine, type SharedOptions } from "../options.ts";
import { report } from "../output.ts";

const STARTER = `# Joinery's configuration. The \`check\` command validates it, and docs/configuration.md lists every setting.

datasets:
  # For a first try: an impression becomes an example ten seconds after it was shown.
  - name: quickstart
    version: 1
    owner: my-team
    labels:
      clicked: { action: click, window: 10s, grace: 0s }

  # A version never changes once it is built. To change a window, give the dataset a new version.
  - name: feed
    version: 1
    owner: my-team
    # where: { context.surface: home }
    labels:
      # A click counts for an hour. The example then waits a day, for phones that were offline.
      clicked: { action: click, window: 1h, grace: 1d }
      # bought: { action: purchase, window: 3d, grace: 1d, value: sum, attribution: last_touch }
    # features: [item_price]
    # inputs: { ctr_prior: number }
    # schedule: 1h

# Each example gets the value that was known when its impression was scored.
# features:
#   - name: item_price
#     owner: my-team
#     entity: item
#     attribute: price
#     refresh: 15m
#     freshness: { target: 30m, fallback: drop }
#   - name: user_clicks_1h
#     owner: my-team
#     entity: user
#     from: { type: outcome, action: click }
#     aggregate: count
#     window: { sliding: 1h }
#     refresh: streaming
#     freshness: { target: 5m, fallback: drop }

# Alerts need no settings, but go nowhere without a receiver. docs/alerts.md has the others.
# alerts:
#   receivers:
#     - { name: team-channel, type: slack, url: "\${SLACK_WEBHOOK_URL}" }

# Events and examples are deleted after a year. docs/privacy.md has the other periods.
# retention: { events: 365d }
# drop_properties: [email]

# Your own rules for events. One that breaks them is rejected, with the reason.
# schemas:
#   - name: watch
#     owner: my-team
#     version: 1
#     type: outcome
#     where: { action: watch }
#     properties: { required: [seconds], properties: { seconds: { type: number, minimum: 0 } } }
`;

export function addInit(program: Command): void {
  addCommand(program, "init", "write a starter configuration").action((options: SharedOptions) => {
    const { config } = options;
    if (existsSync(config))
      throw new UserError("conflict", `${config} exists already. Edit it, or name another file with --config.`);
    mkdirSync(dirname(config), { recursive: true });
    writeFileSync(config, STARTER, { flag: "wx" });
    report(options, { config }, () => `Wrote ${config}. Next: ${commandLine(options, "serve")}`);
  });
}
