import { createHmac } from "node:crypto";
import { shorten } from "../../lib/json/schema-errors.ts";
import { MINUTE, SECOND } from "../../lib/time/duration.ts";
import { formatTime } from "../../lib/time/instant.ts";
import type { AlertView } from "../../schemas/types/api.ts";
import type { ReceiverEntry } from "../../schemas/types/config.ts";

export interface Message {
  url: string;
  body: string;
  headers?: Record<string, string>;
}

type Format = (alert: AlertView, receiver: ReceiverEntry, now: number) => Message;

/** Alertmanager ends an alert that is not repeated, and expects a repeat every 30 seconds to 3 minutes. */
export const ALERTMANAGER_REPEAT = MINUTE;
const ALERTMANAGER_EXPIRY = 15 * MINUTE;
const PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue";
const LIMITS = { slackHeader: 150, slackSection: 3000, pagerDutySummary: 1024 };

const truncate = (limit: number, text: string): string => shorten(text, limit - 1);

export function impactLines({ datasets, days, owners, exclude, exclude_warning }: AlertView): string[] {
  const span = days.from === days.to ? days.from : `${days.from} to ${days.to}`;
  return [
    `Affects ${datasets.join(", ") || "no dataset"}, ${span}.${owners.length ? ` Owners: ${owners.join(", ")}.` : ""}`,
    ...(exclude && datasets.length
      ? [
          "To keep it out of later revisions, add this under the dataset's exclude:",
          exclude,
          ...(exclude_warning ? [exclude_warning] : []),
        ]
      : []),
  ];
}

/** Signed as in the Standard Webhooks specification. */
const webhook: Format = (alert, { url = "", secret = "" }, now) => {
  const body = JSON.stringify({
    type: `alert.${alert.status}`,
    timestamp: alert.resolved_at ?? alert.fired_at,
    data: alert,
  });
  const [id, timestamp] = [`${alert.id}-${alert.status}`, String(Math.floor(now / SECOND))];
  const key = secret.startsWith("whsec_") ? Buffer.from(secret.slice("whsec_".length), "base64") : secret;
  const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
  return {
    url,
    body,
    headers: { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": `v1,${signature}` },
  };
};

/** What apps sent goes only into plain text, where Slack reads no mentions or links. */
const slack: Format = (alert, { url = "" }) => {
  const escaped = (text: string): string =>
    text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const plain = (limit: number, text: string): object => ({
    type: "plain_text",
    text: truncate(limit, text),
    emoji: false,
  });
  const heading = `${alert.status === "firing" ? "Firing" : "Resolved"}: ${alert.title}`;
  const lines = [alert.summary, ...(alert.resolution ? [alert.resolution] : []), ...impactLines(alert)];
  const links = `<${escaped(alert.console_url)}|Open in the console> · <${escaped(alert.runbook_url)}|Runbook>`;
  const blocks = [
    { type: "header", text: plain(LIMITS.slackHeader, heading) },
    { type: "section", text: plain(LIMITS.slackSection, lines.join("\n")) },
    { type: "section", text: { type: "mrkdwn", text: links, verbatim: true } },
  ];
  return { url, body: JSON.stringify({ text: escaped(`${heading}. ${alert.summary}`), mrkdwn: false, blocks }) };
};

const pagerduty: Format = (alert, { url = PAGERDUTY_URL, routing_key }) => {
  const event = { routing_key, dedup_key: `joinery-${alert.id}` };
  if (alert.status === "resolved") return { url, body: JSON.stringify({ ...event, event_action: "resolve" }) };
  const { slice, datasets, days, owners, exclude, exclude_warning } = alert;
  const payload = {
    summary: truncate(LIMITS.pagerDutySummary, `${alert.title}. ${alert.summary}`),
    source: new URL(alert.console_url).host,
    severity: alert.severity === "page" ? "critical" : "warning",
    timestamp: alert.fired_at,
    class: alert.rule,
    custom_details: { slice, datasets, days, owners, exclude, exclude_warning },
  };
  const links = [
    { href: alert.console_url, text: "Console" },
    { href: alert.runbook_url, text: "Runbook" },
  ];
  return { url, body: JSON.stringify({ ...event, event_action: "trigger", payload, links, client: "Joinery" }) };
};

const alertmanager: Format = (alert, { url = "" }, now) => {
  const { id, rule, severity, slice } = alert;
  const posted = {
    // Labels identify the alert, so they hold nothing that editing the datasets would change. Alertmanager treats an
    // empty label as missing.
    labels: {
      ...Object.fromEntries(Object.entries(slice).filter(([, value]) => value)),
      alertname: rule,
      severity,
      joinery_alert: id,
    },
    annotations: { summary: alert.summary, description: impactLines(alert).join("\n"), runbook_url: alert.runbook_url },
    startsAt: alert.fired_at,
    endsAt: alert.resolved_at ?? formatTime(now + ALERTMANAGER_EXPIRY),
    generatorURL: alert.console_url,
  };
  return { url: url.replace(/(\/api\/v2\/alerts)?\/?$/, "/api/v2/alerts"), body: JSON.stringify([posted]) };
};

export const FORMATS: Record<ReceiverEntry["type"], Format> = { webhook, slack, pagerduty, alertmanager };
