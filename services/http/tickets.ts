import type { Project } from "../../lib/project/project.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import { UserError } from "../../lib/user-error.ts";

// A browser saves a large file only by following a link, and a link cannot carry a key in a header.

export function issueTicket({ sign, clock }: Project, subject: string, actor: string): string {
  const expires = clock() + MINUTE;
  return `${expires}.${actor}.${sign(`${expires} ${actor} ${subject}`)}`;
}

/** Gives the name of the key that asked for it. */
export function checkTicket({ sign, clock }: Project, subject: string, ticket: string): string {
  const [expires, actor = "", signature = ""] = ticket.split(".");
  // One that was issued while the clock was ahead must not last until that time comes.
  const isInDate = Number(expires) >= clock() && Number(expires) <= clock() + 2 * MINUTE;
  // Signed again, so that the time taken to compare says nothing about the right one.
  if (isInDate && sign(signature) === sign(sign(`${expires} ${actor} ${subject}`))) return actor;
  throw new UserError("unauthorized", "This download link has expired. Ask for a new one.");
}
