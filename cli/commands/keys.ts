import { Argument, type Command } from "commander";
import { loadKeys, ROLES, type Role } from "../../lib/project/keys.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { report } from "../output.ts";

const MAY: Record<Role, string> = {
  client: "public: posts impressions and outcomes",
  server: "posts any event, and reads features",
  reader: "reads datasets, health, alerts and traces",
  admin: "everything, and builds and imports",
};

export function addKeys(program: Command): void {
  addCommand(program, "keys", "show the keys of the data folder")
    .addArgument(new Argument("[role]", "print only this role's key").choices(ROLES))
    .action((role: Role | undefined, options: SharedOptions) => {
      const keys = loadKeys(options.data, process.env);
      if (role) report(options, keys[role], String);
      else
        report(options, keys, () => ROLES.map((each) => `${each.padEnd(6)}  ${keys[each]}  ${MAY[each]}`).join("\n"));
    });
}
