import { Argument, type Command, Option } from "commander";
import type { KeyListing } from "../../lib/project/keyring.ts";
import { loadKeys, ROLES, type Role } from "../../lib/project/keys.ts";
import type { AuditEntry } from "../../lib/store/audit.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions, wholeNumber } from "../options.ts";
import { report, table } from "../output.ts";

const MAY: Record<Role, string> = {
  client: "public: posts impressions and outcomes",
  server: "posts any event, and reads features",
  reader: "reads datasets, health, alerts and traces",
  admin: "everything, and builds and imports",
};

const keyPath = (name: string): string => `/v1/keys/${encodeURIComponent(name)}`;

export function addKeys(program: Command): void {
  const group = program.command("keys").description("show, list, add and revoke keys");

  addCommand(group, "show", "show the four keys of the data folder", { isDefault: true })
    .addArgument(new Argument("[role]", "print only this role's key").choices(ROLES))
    .action((role: Role | undefined, options: SharedOptions) => {
      const keys = loadKeys(options.data, process.env);
      if (role) report(options, keys[role], String);
      else
        report(options, keys, () => ROLES.map((each) => `${each.padEnd(6)}  ${keys[each]}  ${MAY[each]}`).join("\n"));
    });

  addCommand(group, "list", "list every key's name and role, and whether it is revoked").action(
    async (options: SharedOptions) => {
      const { keys } = await withBackend(options, (backend) => backend.get<{ keys: KeyListing[] }>("/v1/keys"));
      const rows = keys.map(({ name, role, created_at, revoked_at }) => [
        name,
        role,
        created_at ?? "-",
        revoked_at ?? "-",
      ]);
      report(options, keys, () => table([["name", "role", "added", "revoked"], ...rows], 4));
    },
  );

  addCommand(group, "add <name>", "make a key, and print it this once")
    .addOption(new Option("--role <role>", "what it may do").choices(ROLES).makeOptionMandatory())
    .action(async (name: string, options: SharedOptions & { role: Role }) => {
      const added = await withBackend(options, (backend) =>
        backend.post<{ key: string }>(keyPath(name), { role: options.role }),
      );
      report(options, added, ({ key }) => key);
    });

  addCommand(group, "revoke <name>", "refuse a key from now on").action(
    async (name: string, options: SharedOptions) => {
      const revoked = await withBackend(options, (backend) => backend.post(`${keyPath(name)}/revocation`, {}));
      report(options, revoked, () => `Revoked ${name}.`);
    },
  );

  addCommand(program, "audit", "show pulls and admin actions, newest first")
    .option("--limit <number>", "how many", wholeNumber(1, 9999), 100)
    .action(async (options: SharedOptions & { limit: number }) => {
      const { entries } = await withBackend(options, (backend) =>
        backend.get<{ entries: AuditEntry[] }>("/v1/audit", { limit: options.limit }),
      );
      report(options, entries, () =>
        table([["at", "key", "action"], ...entries.map(({ at, actor, action }) => [at, actor, action])], 3),
      );
    });
}
