import { v4 as uuid } from "uuid";
import { WRITE_LIMIT } from "../../lib/event-log/event-log.ts";
import { admit, type DeliveryContext, type Rejection, type Verdict } from "../../lib/events/admit.ts";
import { idText, quarantineRow } from "../../lib/events/quarantine.ts";
import type { InboxRow } from "../../lib/events/row.ts";
import { ownValue } from "../../lib/json/canonical.ts";
import { fieldName, sentence } from "../../lib/json/schema-errors.ts";
import type { Role } from "../../lib/project/keys.ts";
import type { Project } from "../../lib/project/project.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import type { EventReceipt } from "../../schemas/types/api.ts";
import { type Envelope, openJson, openLines, UNREADABLE } from "./envelope.ts";
import type { SeeId } from "./recent-ids.ts";

export interface Post {
  body: Buffer;
  isNdjson: boolean;
  role: Role;
  /** The name of the key. */
  producer: string;
  /** Called once the body is parsed, with the number of events and the bytes that copying the batch's context adds. */
  charge?(events: number, sharedBytes: number): void;
}

const CLIENT_TYPES = ["impression", "outcome"] as const;
/** Quarantine keeps a request's rejected events whole up to four times the body's size plus this many bytes. */
const QUARANTINE_ALLOWANCE = 64 * 1024;
const utf8 = new TextDecoder();

function admitOrReject(event: unknown, { fault }: Envelope, delivery: DeliveryContext, project: Project): Verdict {
  if (event === UNREADABLE) return { rejection: { code: "unreadable", path: [], rule: "the line is not JSON" } };
  return fault ? { rejection: fault } : admit(event, delivery, project);
}

function statusOf(admitted: number, rejections: Rejection[]): number {
  if (admitted > 0 || rejections.length === 0) return 200;
  return rejections.every(({ code }) => code === "over_limit") ? 413 : 422;
}

interface Checked {
  /** Rows of the inbox, for accepted and rejected events alike. */
  lines: string[];
  admitted: Pick<InboxRow, "type" | "id">[];
  rejected: EventReceipt["rejected"];
  status: number;
}

function check(project: Project, post: Post, now: number): Checked {
  const { limits } = project.config;
  const text = utf8.decode(post.body);
  const envelope = post.isNdjson ? openLines(text, limits) : openJson(text, limits, now);
  const { context } = envelope.shared;
  const sharedBytes = context ? Buffer.byteLength(JSON.stringify(context)) * envelope.events.length : 0;
  if (sharedBytes > limits.body_bytes) {
    throw new UserError(
      "too_large",
      `Copied into each event, the batch's context is larger than the limit of ${limits.body_bytes} bytes. Split the batch.`,
    );
  }
  post.charge?.(envelope.events.length, sharedBytes);
  const delivery: DeliveryContext = {
    now,
    producer: post.producer,
    allowedTypes: post.role === "client" ? CLIENT_TYPES : EVENT_TYPES,
    consent: envelope.shared.consent,
    context,
    correction: envelope.shared.correction,
    bytes: post.body.length,
    imported: false,
  };
  const lines: string[] = [];
  const admitted: Checked["admitted"] = [];
  const rejections: Rejection[] = [];
  const rejected: Checked["rejected"] = [];
  let room = 4 * post.body.length + QUARANTINE_ALLOWANCE;
  for (const [index, event] of envelope.events.entries()) {
    const { row, rejection } = admitOrReject(event, envelope, delivery, project);
    const line = JSON.stringify(row ?? quarantineRow(uuid(), event, rejection, delivery, project, room));
    lines.push(line);
    if (row) {
      admitted.push({ type: row.type, id: row.id });
    } else {
      room -= line.length;
      const id = idText(ownValue(event, "id")) ?? null;
      rejections.push(rejection);
      rejected.push({ index, id, field: fieldName(rejection.path) || null, message: sentence(rejection) });
    }
  }
  return { lines, admitted, rejected, status: statusOf(admitted.length, rejections) };
}

/** Checks a request's events, and answers once the accepted and the rejected ones are on disk. */
export async function receive(
  project: Project,
  seeId: SeeId,
  post: Post,
): Promise<{ status: number; receipt: EventReceipt }> {
  // Nothing is awaited between taking `received_at` and starting the write. A build relies on that: once the writes in
  // progress have ended, every event received before its `as_of` is stored.
  const [now, began] = [project.clock(), project.monotonic()];
  const { lines, admitted, rejected, status } = check(project, post, now);
  await project.eventLog.write(lines).catch((cause) => {
    throw new UserError("unavailable", "The store did not take the events. Send them again.", { cause });
  });
  // A build in another process waits only `WRITE_LIMIT` for writes in progress, so it may have missed these events.
  if (project.eventLog.shared && project.monotonic() - began > WRITE_LIMIT) {
    throw new UserError("unavailable", "The store took too long. Send the events again.");
  }
  // Ids are remembered only after the write, so that the retry of a failed write is not reported as a duplicate.
  const duplicates = admitted.filter(seeId).length;
  return {
    status,
    receipt: { accepted: admitted.length - duplicates, duplicates, received_at: formatTime(now), rejected },
  };
}
