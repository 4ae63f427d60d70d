import { createHash } from "node:crypto";
import type { Dataset, Definition } from "../../lib/config/dataset.ts";
import type { HashUser } from "../../lib/events/user-hash.ts";
import { canonicalJson, isObject } from "../../lib/json/canonical.ts";
import type { Condition, Where } from "../../schemas/types/config.ts";

export const definitionHash = (definition: Definition): string =>
  createHash("sha256").update(canonicalJson(definition)).digest("hex");

function hashOperands(operand: unknown, hashUser: HashUser): unknown {
  if (typeof operand === "string" || typeof operand === "number") return hashUser(operand);
  if (Array.isArray(operand)) return operand.map((item) => hashOperands(item, hashUser));
  if (!isObject(operand)) return operand;
  return Object.fromEntries(Object.entries(operand).map(([name, item]) => [name, hashOperands(item, hashUser)]));
}

/** A `where` names users by the caller's own ids. They are compared, and kept in manifests, as the store has them. */
export function withHashedUsers(dataset: Dataset, hashUser: HashUser): Dataset {
  const hashed = <Holder extends { where?: Where }>(holder: Holder): Holder => {
    const users = holder.where?.user_id;
    if (users === undefined) return holder;
    return { ...holder, where: { ...holder.where, user_id: hashOperands(users, hashUser) as Condition } };
  };
  const labels = Object.entries(dataset.definition.labels).map(([name, label]) => [name, hashed(label)]);
  return {
    ...dataset,
    definition: { ...hashed(dataset.definition), labels: Object.fromEntries(labels) },
    exclude: dataset.exclude.map(hashed),
  };
}
