export const SERVED = { owner: "ranking", refresh: "streaming", freshness: { target: "5m" } };

/** Counts each user's clicks, unless `settings` says otherwise. */
export const aggregate = (name, settings = {}) => ({
  name,
  ...SERVED,
  entity: "user",
  from: { type: "outcome", action: "click" },
  aggregate: "count",
  window: "all",
  ...settings,
});

/** The values of one entity. */
export async function valuesOf(joinery, names, entity) {
  const { rows, message } = await joinery.read(names, [entity]);
  if (!rows) throw new Error(message);
  return Object.fromEntries(Object.entries(rows[0]).map(([name, { value }]) => [name, value]));
}
