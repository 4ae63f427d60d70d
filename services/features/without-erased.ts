import { v4 as uuid } from "uuid";
import { readWithheld, type Withheld } from "../../jobs/privacy/withheld.ts";
import { fieldOf, isAttribute } from "../../lib/features/definition.ts";
import type { Project } from "../../lib/project/project.ts";
import type { FeatureRead } from "../../schemas/types/read.ts";
import type { FeatureRows } from "./read.ts";

type Read = (read: FeatureRead) => Promise<FeatureRows>;
type Entity = FeatureRead["entities"][number];

const PERSONAL_ID = /^(?:impression\.)?(user|session)_id$/;

/** Makes `read` answer for a person whose erasure is under way as it does for a stranger. Others are served as ever. */
export function withoutErased(project: Project, read: Read): Read {
  const { config, hashUser } = project;
  const stranger = uuid();
  const usesSessions = config.features.some(({ key }) => key.map(fieldOf).includes("session_id"));
  /** The features whose values are ids of people, such as an item's last viewers. */
  const naming = config.features.flatMap(({ name, source }) => {
    const kind = isAttribute(source) ? undefined : PERSONAL_ID.exec(source.of ?? "")?.[1];
    return kind ? { name, kind: kind as "user" | "session" } : [];
  });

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

  function dropNames({ rows }: FeatureRows, withheld: Withheld): void {
    for (const { name, kind } of naming) {
      const isWithheld = (id: unknown): boolean => typeof id === "string" && withheld.has(kind, id);
      for (const row of rows) {
        const cell = row[name];
        if (Array.isArray(cell?.value)) row[name] = { ...cell, value: cell.value.filter((id) => !isWithheld(id)) };
        else if (isWithheld(cell?.value)) row[name] = { value: null, age_ms: null, status: "missing" };
      }
    }
  }

  return async (request) => {
    const withheld = await readWithheld(project);
    if (withheld.isEmpty) return read(request);
    if (naming.some(({ kind }) => kind === "session")) await withheld.knowsSessions();
    const entities = await disguise(request.entities, withheld);
    // The log of reads must not gain a request of theirs.
    const isTheirs = entities.some(({ user_id, session_id }) => user_id === stranger || session_id === stranger);
    const served = await read({ ...request, entities, request_id: isTheirs ? null : request.request_id });
    dropNames(served, withheld);
    return served;
  };
}
