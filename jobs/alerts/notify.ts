import { v4 as uuid } from "uuid";
import { expandVariables } from "../../lib/alerts/settings.ts";
import type { Project } from "../../lib/project/project.ts";
import { MINUTE, SECOND } from "../../lib/time/duration.ts";
import { formatDay, formatTime } from "../../lib/time/instant.ts";
import { moveCredentialsToHeader } from "../../lib/url-credentials.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import type { AlertView, ReceiverTest } from "../../schemas/types/api.ts";
import type { ReceiverEntry } from "../../schemas/types/config.ts";
import { consoleUrl, listAlerts, NOTIFICATIONS, type Notification, RESOLVED_ALERT_LIFETIME } from "./describe.ts";
import { ALERTMANAGER_REPEAT, FORMATS, type Message } from "./receivers.ts";
import { timeLeft } from "./timers.ts";

interface Failure {
  /** Never holds the URL, which for Slack is the secret. */
  error: string;
  retryAfter: number;
}

const TIMEOUT = 10 * SECOND;
const FIRST_RETRY = 10 * SECOND;
const MAX_RETRY = 5 * MINUTE;
/** Slack takes one message a second, and short bursts. A run comes every ten seconds. */
const MESSAGES_PER_RUN = 5;

async function call(prepare: () => Pick<Message, "url"> & Partial<Message>): Promise<Failure | undefined> {
  try {
    const { url, body, headers: own } = prepare();
    const { address, headers } = moveCredentialsToHeader(url, { "content-type": "application/json", ...own });
    // Redirects are not followed: one would turn the POST into a GET, whose 200 would look like success.
    const response = await fetch(address, {
      method: body ? "POST" : "GET",
      body,
      headers,
      redirect: "manual",
      signal: AbortSignal.timeout(TIMEOUT),
    });
    await response.body?.cancel();
    const retryAfter = (Number(response.headers.get("retry-after")) || 0) * SECOND;
    return response.ok ? undefined : { error: `It answered with status ${response.status}`, retryAfter };
  } catch (error) {
    const { cause, name } = error as Error & { cause?: { code?: string } };
    return {
      error: error instanceof UserError ? messageOf(error) : `It could not be reached (${cause?.code ?? name})`,
      retryAfter: 0,
    };
  }
}

function send({ env, clock }: Project, receiver: ReceiverEntry, alert: AlertView): Promise<Failure | undefined> {
  return call(() => {
    const [url, secret, routing_key] = [receiver.url, receiver.secret, receiver.routing_key].map(
      (text) => text && expandVariables(text, env),
    );
    return FORMATS[receiver.type](alert, { ...receiver, url, secret, routing_key }, clock());
  });
}

/** An alert that nobody owns goes to every receiver of its severity, so that it is not lost. */
function isRouted({ type, severities, owners }: ReceiverEntry, alert: AlertView): boolean {
  const takesSeverity = severities?.includes(alert.severity) ?? (type !== "pagerduty" || alert.severity === "page");
  return (
    takesSeverity && (!owners || alert.owners.length === 0 || alert.owners.some((owner) => owners.includes(owner)))
  );
}

interface Waits {
  retry: number;
  repeat: number;
}

/** How long until a failed message may be retried, and until a firing alert must be repeated to Alertmanager. */
const waitsOf = (project: Project, { id, at, retry_at }: Notification): Waits => ({
  retry: timeLeft(project, { name: `retry ${id}`, from: at, until: retry_at }),
  repeat: timeLeft(project, { name: `repeat ${id}`, from: at, until: at + ALERTMANAGER_REPEAT }),
});

/**
 * The status to send next, if any. A receiver that was down is sent the firing first, even if the alert has resolved.
 */
function nextStatus(
  receiver: ReceiverEntry,
  alert: AlertView,
  notification: Notification,
  waits: Waits,
): AlertView["status"] | undefined {
  if (waits.retry > 0) return undefined;
  if (notification.sent === "firing" && alert.status === "resolved") return "resolved";
  if (notification.sent === "resolved" || alert.silenced_until) return undefined;
  const repeats = receiver.type === "alertmanager" && waits.repeat === 0;
  return notification.sent === null || repeats ? "firing" : undefined;
}

async function deliverTo(
  project: Project,
  receiver: ReceiverEntry,
  alerts: AlertView[],
  known: Map<string, Notification>,
): Promise<void> {
  const save = (notifications: Notification[]): Promise<void> =>
    project.store.use("alerts", (db) => NOTIFICATIONS.write(db, notifications));
  const idOf = (alert: AlertView): string => `${alert.id}/${receiver.name}`;
  // Store the notifications before trying any, so that an alert which resolves while it waits is still sent.
  const fresh = alerts
    .filter(
      (alert) =>
        alert.status === "firing" && !alert.silenced_until && !known.has(idOf(alert)) && isRouted(receiver, alert),
    )
    .map((alert) => ({
      id: idOf(alert),
      alert: alert.id,
      receiver: receiver.name,
      sent: null,
      at: 0,
      failures: 0,
      retry_at: 0,
      error: null,
    }));
  await save(fresh);
  const notifications = new Map([...known, ...fresh.map((notification) => [notification.id, notification] as const)]);

  let allowance = receiver.type === "slack" ? MESSAGES_PER_RUN : Infinity;
  for (const alert of alerts) {
    const [notification, now] = [notifications.get(idOf(alert)), project.clock()];
    const status = notification && nextStatus(receiver, alert, notification, waitsOf(project, notification));
    if (!status || allowance-- <= 0) continue;
    const failure = await send(
      project,
      receiver,
      status === alert.status ? alert : { ...alert, status, resolved_at: null, resolution: null },
    );
    const wait = failure
      ? Math.max(failure.retryAfter, Math.min(FIRST_RETRY * 2 ** notification.failures, MAX_RETRY))
      : 0;
    const outcome = failure
      ? { failures: notification.failures + 1, error: failure.error }
      : { sent: status, failures: 0, error: null };
    const tried = { ...notification, ...outcome, at: now, retry_at: now + wait };
    // Start its timers now, before the clock can jump.
    waitsOf(project, tried);
    await save([tried]);
    if (failure) return;
  }
}

/** Sends each receiver what it has not yet had. A crash between sending and recording that repeats the message. */
export function notify(project: Project, site: string): Promise<void> {
  const { store, config, clock } = project;
  const { receivers = [] } = config.alerts;
  return store.withMutex("notify", async () => {
    if (receivers.length === 0) return;
    const [listed, notifications] = await store.use(
      "alerts",
      async (db) =>
        [await listAlerts(project, db, site), await NOTIFICATIONS.read(db, clock() - RESOLVED_ALERT_LIFETIME)] as const,
    );
    const alerts = listed.map(({ undelivered, silenced_by, ...alert }) => alert);
    const known = new Map(notifications.map((notification) => [notification.id, notification]));
    await Promise.all(receivers.map((receiver) => deliverTo(project, receiver, alerts, known)));
  });
}

/** Gives the reason if the ping failed. */
export async function pingHeartbeat({ config, env }: Project): Promise<string | undefined> {
  const url = config.alerts.heartbeat_url;
  return url === undefined ? undefined : (await call(() => ({ url: expandVariables(url, env) })))?.error;
}

/** Sends a test alert and then its resolution, to one receiver or to all. */
export function testReceivers(project: Project, site: string, name?: string): Promise<ReceiverTest[]> {
  const receivers = (project.config.alerts.receivers ?? []).filter(
    (receiver) => receiver.name === (name ?? receiver.name),
  );
  if (receivers.length === 0) {
    throw new UserError(
      "not_found",
      `There is no receiver${name ? ` ${name}` : ""}. They are declared under alerts.receivers, which a server reads at its start.`,
    );
  }
  const [now, today] = [formatTime(project.clock()), formatDay(project.clock())];
  const alert: AlertView = {
    id: `test-${uuid()}`,
    rule: "test",
    title: "Test alert",
    status: "firing",
    severity: "page",
    summary: "This is a test from `joinery alerts test`. Nothing is wrong.",
    slice: {},
    from: now,
    fired_at: now,
    resolved_at: null,
    resolution: null,
    silenced_until: null,
    owners: [],
    datasets: [],
    days: { from: today, to: today },
    exclude: null,
    exclude_warning: null,
    console_url: `${consoleUrl(project, site)}#/alerts`,
    runbook_url: `${consoleUrl(project, site)}runbook`,
  };
  return Promise.all(
    receivers.map(async (receiver) => {
      const failure =
        (await send(project, receiver, alert)) ??
        (await send(project, receiver, { ...alert, status: "resolved", resolved_at: now }));
      return { receiver: receiver.name, error: failure?.error ?? null };
    }),
  );
}
