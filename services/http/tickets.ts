import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { MINUTE } from "../../lib/time/duration.ts";

// A browser saves a large file only by following a link, and a link cannot carry a key in a header.

export function issueTicket({ sign, clock }: Project, subject: string): string {
  const expires = clock() + MINUTE;
  return `${expires}.${sign(`${expires} ${subject}`)}`;
}

export function checkTicket({ sign, clock }: Project, subject: string, ticket: string): void {
  const [expires, signature = ""] = ticket.split(".");
  // Signed again, so that the time taken to compare says nothing about the right one.
  if (Number(expires) >= clock() && sign(signature) === sign(sign(`${expires} ${subject}`))) return;
  throw new Refusal("unauthorized", "This download link has expired. Ask for a new one.");
}
