import type { Project } from "../../lib/project/project.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import { UserError } from "../../lib/user-error.ts";

// A browser saves a large file only by following a link, and a link cannot carry a key in a header. So the link
// carries a ticket: a signed permission to download one thing, valid for a minute.

export function issueTicket({ sign, clock }: Project, subject: string, actor: string): string {
  const expires = clock() + MINUTE;
  return `${expires}.${actor}.${sign(`${expires} ${actor} ${subject}`)}`;
}

/** Returns the name of the key that asked for the ticket. */
export function checkTicket({ sign, clock }: Project, subject: string, ticket: string): string {
  const [expires, actor = "", signature = ""] = ticket.split(".");
  // The upper bound rejects a ticket that was issued while the clock ran ahead, which would otherwise last far too long.
  const isInDate = Number(expires) >= clock() && Number(expires) <= clock() + 2 * MINUTE;
  // Both sides are signed once more, so that the comparison's timing does not reveal the right signature.
  if (isInDate && sign(signature) === sign(sign(`${expires} ${actor} ${subject}`))) return actor;
  throw new UserError("unauthorized", "This download link has expired. Ask for a new one.");
}
