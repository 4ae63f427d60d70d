import { v4 as uuid } from "uuid";
import { kindOfIds } from "../../jobs/privacy/mentions.ts";
import { readWithheld, type Withheld } from "../../jobs/privacy/withheld.ts";
import { fieldOf, isAttribute, type ServedFeature } from "../../lib/features/definition.ts";
import type { Cell } from "../../lib/features/online/entry.ts";
import type { Project } from "../../lib/project/project.ts";
import type { FeatureRead, FeatureRows } from "../../schemas/types/api.ts";
import type { CellFilter, CellFilterOf } from "./read.ts";

type Read = (read: FeatureRead, filterOf?: CellFilterOf) => Promise<FeatureRows>;
/** A cell of a `list` or `last` feature, which stands for one event. */
type EventCell = Extract<Cell, { length: 4 }>;
type Entity = FeatureRead["entities"][number];

/**
 * Hides a withheld session's attributes when they are keyed by a field other than `session_id`, which `anonymize`
 * misses.
 */
async function sessionFilter(withheld: Withheld): Promise<CellFilter> {
  const isKnown = await withheld.knowsSessions();
  return (cells, key) => (withheld.has("session", key) ? [] : isKnown ? cells : undefined);
}

/**
 * A `list` or `last` feature copies values from single events, and one that is keyed by an item or the like serves them
 * to anyone. Its filter takes out the values that came from the withheld people.
 */
async function filterOf({ source, key }: ServedFeature, withheld: Withheld): Promise<CellFilter | undefined> {
  if (isAttribute(source))
    return source.entity === "session" && !key.includes("session_id") ? sessionFilter(withheld) : undefined;
  if (!["list", "last"].includes(source.aggregate) || key.includes("user_id")) return undefined;
  const without =
    (isWithheld: (cell: EventCell) => boolean): CellFilter =>
    (cells) =>
      (cells as EventCell[]).filter((cell) => !isWithheld(cell));
  if (kindOfIds(source) === "user") return without(([, , , json]) => withheld.has("user", String(JSON.parse(json))));
  const mayBeWithheld = await withheld.events();
  if (mayBeWithheld) return without(([time, received, id]) => mayBeWithheld(id, time, received));
  return (cells) => (cells.length === 0 ? cells : undefined);
}

/** Wraps `read` so that a person who is being erased gets the values of an unknown user. Others are not affected. */
export function withoutErased(project: Project, read: Read): Read {
  const { config, hashUser } = project;
  const unknownId = uuid();
  const usesSessions = config.features.some(({ key }) => key.map(fieldOf).includes("session_id"));

  async function anonymize(entities: Entity[], withheld: Withheld): Promise<Entity[]> {
    const verdicts = new Map<string, boolean>();
    function has(kind: "user" | "session", id: Entity["user_id"]): boolean {
      if (id === undefined || id === null) return false;
      const key = `${kind} ${id}`;
      if (!verdicts.has(key)) verdicts.set(key, withheld.has(kind, kind === "user" ? hashUser(id) : String(id)));
      return verdicts.get(key) === true;
    }
    // Finding the withheld people's sessions takes time. Only a guest's session waits for that: one that is sent with
    // another user's id belongs to that user too.
    const isGuest = ({ user_id, session_id }: Entity): boolean => usesSessions && !user_id && Boolean(session_id);
    const knowsSessions = !entities.some(isGuest) || (await withheld.knowsSessions());
    return entities.map((entity) => {
      if (has("user", entity.user_id))
        return { ...entity, user_id: unknownId, session_id: entity.session_id && unknownId };
      if (!usesSessions) return entity;
      if (has("session", entity.session_id)) return { ...entity, session_id: unknownId };
      return isGuest(entity) && !knowsSessions ? { ...entity, session_id: null } : entity;
    });
  }

  return async (request) => {
    const withheld = await readWithheld(project);
    if (withheld.isEmpty) return read(request);
    const entities = await anonymize(request.entities, withheld);
    // Drop the request id, so that the log of reads records no new request of a person who is being erased.
    const hasWithheld = entities.some(({ user_id, session_id }) => user_id === unknownId || session_id === unknownId);
    const request_id = hasWithheld ? null : request.request_id;
    return read({ ...request, entities, request_id }, (feature) => filterOf(feature, withheld));
  };
}
