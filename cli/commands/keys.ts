import { Argument, type Command, Option } from "commander";
import { digestOf } from "../../lib/project/keyring.ts";
import { type Keys, loadKeys, ROLES, type Role } from "../../lib/project/keys.ts";
import { findServer } from "../../lib/project/running-server.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import { connectToFolder, folderHasStore, withBackend } from "../backend/connect.ts";
import { addCommand, commandLine, type SharedOptions, wholeNumber } from "../options.ts";
import { report, table, warn } from "../output.ts";

const PERMISSIONS: Record<Role, string> = {
  client: "public: posts impressions and outcomes",
  server: "posts any event, and reads features",
  reader: "reads datasets, health, alerts and traces",
  admin: "everything, and builds and imports",
};

const describeRevoked = (options: SharedOptions, role: Role, at?: string): string =>
  `The ${role} key was revoked at ${at}. Make another with: ${commandLine(options, `keys add NAME --role ${role}`)}`;

/** When each of the folder's keys was revoked. An unreachable store is only a warning, since a repair needs the keys. */
async function findRevoked(options: SharedOptions, keys: Keys): Promise<Map<Role, string>> {
  if (!folderHasStore(options) && !(await findServer(options.data))) return new Map();
  const { keys: known } = await withBackend(options, (backend) => backend.call("GET /v1/keys"), connectToFolder).catch(
    (error) => {
      warn(`Cannot tell whether a key has been revoked. ${messageOf(error)}`);
      return { keys: [] };
    },
  );
  return new Map(
    ROLES.flatMap((role) => {
      const at = known.find(({ digest }) => digest === digestOf(keys[role]))?.revoked_at;
      return at ? [[role, at]] : [];
    }),
  );
}

export function addKeys(program: Command): void {
  const group = program.command("keys").description("show, list, add and revoke keys");

  addCommand(group, "show", "show the four keys of the data folder", { isDefault: true })
    .addArgument(new Argument("[role]", "print only this role's key").choices(ROLES))
    .action(async (role: Role | undefined, options: SharedOptions) => {
      const keys = loadKeys(options.data, process.env);
      const revoked = await findRevoked(options, keys);
      if (role && revoked.has(role)) throw new UserError("conflict", describeRevoked(options, role, revoked.get(role)));
      if (role) return report(options, keys[role], String);
      const line = (each: Role): string =>
        `${each.padEnd(6)}  ${revoked.has(each) ? describeRevoked(options, each, revoked.get(each)) : `${keys[each]}  ${PERMISSIONS[each]}`}`;
      const usable = Object.fromEntries(ROLES.map((each) => [each, revoked.has(each) ? null : keys[each]]));
      report(options, usable, () => ROLES.map(line).join("\n"));
    });

  addCommand(group, "list", "list every key's name and role, and whether it is revoked").action(
    async (options: SharedOptions) => {
      const { keys } = await withBackend(options, (backend) => backend.call("GET /v1/keys"));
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
        backend.call("POST /v1/keys/:name", { params: { name }, body: { role: options.role } }),
      );
      report(options, added, ({ key }) => key);
    });

  addCommand(group, "revoke <name>", "refuse a key from now on").action(
    async (name: string, options: SharedOptions) => {
      const revoked = await withBackend(options, (backend) =>
        backend.call("POST /v1/keys/:name/revocation", { params: { name } }),
      );
      report(options, revoked, () => `Revoked ${name}.`);
    },
  );

  addCommand(program, "audit", "show pulls and admin actions, newest first")
    .option("--limit <number>", "how many", wholeNumber(1, 9999), 100)
    .action(async (options: SharedOptions & { limit: number }) => {
      const { entries } = await withBackend(options, (backend) =>
        backend.call("GET /v1/audit", { query: { limit: options.limit } }),
      );
      report(options, entries, () =>
        table([["at", "key", "action"], ...entries.map(({ at, actor, action }) => [at, actor, action])], 3),
      );
    });
}
