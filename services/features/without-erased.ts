import { v4 as uuid } from "uuid";
import { kindOfIds } from "../../jobs/privacy/mentions.ts";
import { readWithheld, type Withheld } from "../../jobs/privacy/withheld.ts";
import { fieldOf, isAttribute, type ServedFeature } from "../../lib/features/definition.ts";
import type { Cell } from "../../lib/features/online/entry.ts";
import type { Project } from "../../lib/project/project.ts";
import type { FeatureRead, FeatureRows } from "../../schemas/types/api.ts";
import type { Screen, ScreenOf } from "./read.ts";

type Read = (read: FeatureRead, screenOf?: ScreenOf) => Promise<FeatureRows>;
/** A cell of a `list` or `last` feature, which stands for one event. */
type Kept = Extract<Cell, { length: 4 }>;
type Entity = FeatureRead["entities"][number];

/** A session's attribute may be looked up by another field than `session_id`, which is the only one that is disguised. */
async function sessionScreen(withheld: Withheld): Promise<Screen> {
  const isKnown = await withheld.knowsSessions();
  return (cells, key) => (withheld.has("session", key) ? [] : isKnown ? cells : undefined);
}

/**
 * A `list` or `last` feature copies values from single events, and one that is keyed by an item or the like serves them
 * to anyone. Its screen takes out the values that came from the withheld people.
 */
async function screenOf({ source, key }: ServedFeature, withheld: Withheld): Promise<Screen | undefined> {
  if (isAttribute(source))
    return source.entity === "session" && !key.includes("session_id") ? sessionScreen(withheld) : undefined;
  if (!["list", "last"].includes(source.aggregate) || key.includes("user_id")) return undefined;
  const without =
    (isWithheld: (cell: Kept) => boolean): Screen =>
    (cells) =>
      (cells as Kept[]).filter((cell) => !isWithheld(cell));
  if (kindOfIds(source) === "user") return without(([, , , json]) => withheld.has("user", String(JSON.parse(json))));
  const mayBeTheirs = await withheld.events();
  if (mayBeTheirs) return without(([time, received, id]) => mayBeTheirs(id, time, received));
  return (cells) => (cells.length === 0 ? cells : undefined);
}

/** Makes `read` answer for a person whose erasure is under way as it does for a stranger. Others are served as ever. */
export function withoutErased(project: Project, read: Read): Read {
  const { config, hashUser } = project;
  const stranger = uuid();
  const usesSessions = config.features.some(({ key }) => key.map(fieldOf).includes("session_id"));

  async function disguise(entities: Entity[], withheld: Withheld): Promise<Entity[]> {
    const verdicts = new Map<string, boolean>();
    function has(kind: "user" | "session", id: Entity["user_id"]): boolean {
      if (id === undefined || id === null) return false;
      const key = `${kind} ${id}`;
      if (!verdicts.has(key)) verdicts.set(key, withheld.has(kind, kind === "user" ? hashUser(id) : String(id)));
      return verdicts.get(key) === true;
    }
    // A session that comes with another user is that user's too, so only a guest's has to be looked for.
    const isGuest = ({ user_id, session_id }: Entity): boolean => usesSessions && !user_id && Boolean(session_id);
    const knowsSessions = !entities.some(isGuest) || (await withheld.knowsSessions());
    return entities.map((entity) => {
      if (has("user", entity.user_id))
        return { ...entity, user_id: stranger, session_id: entity.session_id && stranger };
      if (!usesSessions) return entity;
      if (has("session", entity.session_id)) return { ...entity, session_id: stranger };
      return isGuest(entity) && !knowsSessions ? { ...entity, session_id: null } : entity;
    });
  }

  return async (request) => {
    const withheld = await readWithheld(project);
    if (withheld.isEmpty) return read(request);
    const entities = await disguise(request.entities, withheld);
    // The log of reads must not gain a request of theirs.
    const isTheirs = entities.some(({ user_id, session_id }) => user_id === stranger || session_id === stranger);
    const request_id = isTheirs ? null : request.request_id;
    return read({ ...request, entities, request_id }, (feature) => screenOf(feature, withheld));
  };
}
