import { createHash } from "node:crypto";
import { ALERTS, SILENCES, type Silence } from "../../lib/alerts/alert.ts";
import { RULES, type RuleName } from "../../lib/alerts/settings.ts";
import { isWithin } from "../../lib/alerts/slice.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { invocation } from "../../lib/invocation.ts";
import { canonicalJson } from "../../lib/json/canonical.ts";
import type { Project } from "../../lib/project/project.ts";
import { isDuration, parseDuration } from "../../lib/time/duration.ts";
import { FAR_FUTURE, formatTime } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { SilenceRequest, SilenceResult, SilenceView } from "../../schemas/types/api.ts";
import { CLOCK_TOLERANCE, timeLeft } from "./timers.ts";

type Target = Pick<Silence, "rule" | "slice">;

const publicId = (id: string): string => `silence-${createHash("sha256").update(id).digest("hex").slice(0, 8)}`;

export const silences = (silence: Target, { rule, slice }: Target): boolean =>
  silence.rule === rule && isWithin(slice, silence.slice);

/** A silence as it is shown, in a list that is empty if the silence is over. */
function describeSilence(project: Project, { id, rule, slice, from = 0, until, reason }: Silence): SilenceView[] {
  const left = timeLeft(project, { name: `silence ${id}`, from, until });
  if (left === 0) return [];
  const end = Math.min(project.clock() + left, FAR_FUTURE - 1);
  const shown = Math.abs(end - until) > CLOCK_TOLERANCE ? end : until;
  return [{ id: publicId(id), rule, slice, until: formatTime(shown), reason }];
}

export const listSilences = async (project: Project, db: Db): Promise<SilenceView[]> =>
  (await SILENCES.read(db, 0)).flatMap((silence) => describeSilence(project, silence));

async function findTarget(db: Db, name: string): Promise<Target> {
  if (Object.hasOwn(RULES, name)) return { rule: name as RuleName, slice: {} };
  const target =
    (await ALERTS.read(db, 0)).find(({ id }) => id === name) ??
    (await SILENCES.read(db, -1)).find(({ id }) => publicId(id) === name);
  if (target) return target;
  throw new UserError(
    "not_found",
    `There is no alert ${name}. Give an id from \`${invocation()} alerts list\`, or one of ${Object.keys(RULES).join(", ")}.`,
  );
}

/** Silencing an alert silences its slice, in case it fires again. A new silence replaces the old, so 0s lifts one. */
export function silence(project: Project, request: SilenceRequest): Promise<SilenceResult> {
  if (!isDuration(request.for))
    throw new UserError("invalid", `A silence lasts a duration such as 4h; got "${request.for}"`);
  return project.store.use("alerts", async (db) => {
    const { rule, slice } = await findTarget(db, request.alert.trim());
    const [key, from, length] = [canonicalJson([rule, slice]), project.clock(), parseDuration(request.for)];
    const [id, reason] = [publicId(key), request.reason ?? ""];
    const covering = (await listSilences(project, db)).filter((other) => silences(other, { rule, slice }));
    const wider = covering.filter((other) => other.id !== id);
    const made = { id: key, rule, slice, from, until: length && Math.min(from + length, FAR_FUTURE - 1), reason };
    await SILENCES.write(db, [made]);
    const [standing] = describeSilence(project, made);
    if (standing) return { ...standing, state: "silenced", wider };
    const state = wider.length < covering.length ? "lifted" : "absent";
    return { id, rule, slice, until: formatTime(from), reason, state, wider };
  });
}
