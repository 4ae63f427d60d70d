import "./style.css";
import { type JSX, render } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { KEY_CHANGED, setKey, storedKey, useApi } from "./api.ts";
import { keepDatesWhole } from "./dates.tsx";
import { trimmed } from "./forms.tsx";
import { AlertsPage } from "./pages/alerts.tsx";
import { DatasetsPage } from "./pages/datasets.tsx";
import { FeaturesPage } from "./pages/features.tsx";
import { FieldsPage } from "./pages/fields.tsx";
import { HealthPage } from "./pages/health.tsx";
import { LivePage } from "./pages/live.tsx";
import { LoadsPage } from "./pages/loads.tsx";
import { PrivacyPage } from "./pages/privacy.tsx";
import type { PageProps } from "./pages/props.ts";
import { QuarantinePage } from "./pages/quarantine.tsx";
import { TracePage } from "./pages/trace.tsx";
import { link, useRoute } from "./route.ts";
import { Brand, SignIn } from "./sign-in.tsx";
import { Badge, Empty, Notice } from "./ui.tsx";

interface PageEntry {
  name: string;
  Page(props: PageProps): JSX.Element;
  /** The page's query parameters. Any other gets a notice, since a misspelt filter would give figures that look right. */
  parameters: string[];
}

const PERIOD = ["range", "from", "to"];
const HEALTH_FILTERS = ["app_version", "platform", "surface", "model_version", "action", "schema_version", "producer"];
const QUARANTINE_FILTERS = ["reason", "type", "field", "producer", "owner", "app_version", "platform"];
const PAGES = new Map<string, PageEntry>([
  ["health", { name: "Health", Page: HealthPage, parameters: ["by", "show", ...HEALTH_FILTERS, ...PERIOD] }],
  ["alerts", { name: "Alerts", Page: AlertsPage, parameters: [] }],
  ["datasets", { name: "Datasets", Page: DatasetsPage, parameters: ["revision", "label", ...PERIOD] }],
  ["features", { name: "Features", Page: FeaturesPage, parameters: [] }],
  ["loads", { name: "Loads", Page: LoadsPage, parameters: [] }],
  ["fields", { name: "Fields", Page: FieldsPage, parameters: ["find", "by", ...PERIOD] }],
  ["trace", { name: "Trace", Page: TracePage, parameters: ["id"] }],
  ["quarantine", { name: "Quarantine", Page: QuarantinePage, parameters: [...QUARANTINE_FILTERS, ...PERIOD] }],
  ["privacy", { name: "Privacy", Page: PrivacyPage, parameters: [] }],
  ["live", { name: "Live", Page: LivePage, parameters: ["status", "type", "app_version"] }],
]);
const ALERTS_REFRESH_MS = 15_000;

const NoSuchPage = (): JSX.Element => (
  <Empty title="There is no such page">
    <a href={link("health")}>Go to Health</a>
  </Empty>
);

function Content({ entry: { Page, parameters }, ...props }: PageProps & { entry: PageEntry }): JSX.Element {
  const [failure, retry] = useErrorBoundary();
  useEffect(() => void (failure && retry()), [props.route]);
  if (failure)
    return <Notice tone="bad">This page could not be drawn: {failure.message}. Reload it to try again.</Notice>;
  const ignored = Object.keys(props.route.query).filter((name) => !parameters.includes(name));
  return (
    <>
      {ignored.length > 0 && <Notice>This page has no parameter {ignored.join(" or ")}, and ignores it.</Notice>}
      <Page {...props} />
    </>
  );
}

function Shell(): JSX.Element {
  const route = useRoute();
  const alerts = useApi("GET /v1/alerts", { refreshMs: ALERTS_REFRESH_MS });
  const firing = alerts.data?.alerts.filter(({ status }) => status === "firing").length ?? 0;
  const entry = PAGES.get(route.page) ?? { name: "Not found", Page: NoSuchPage, parameters: [] };
  const alertsBadge = alerts.error ? (
    <Badge tone="warn">Unknown</Badge>
  ) : (
    firing > 0 && <Badge tone="bad">{firing}</Badge>
  );
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${firing ? `(${firing}) ` : ""}${entry.name} · Joinery`;
  }, [entry.name, firing]);
  useEffect(() => void (route.page === "alerts" && alerts.reload()), [route.page, route.item]);
  useLayoutEffect(() => void scrollTo(0, 0), [route.page, route.item]);
  return (
    <div class="shell">
      <header class="side">
        <button type="button" class="skip" onClick={() => main.current?.focus()}>
          Skip to the page
        </button>
        <Brand />
        <nav aria-label="Pages">
          {[...PAGES].map(([page, { name }]) => (
            <a key={page} href={link(page)} aria-current={page === route.page ? "page" : undefined}>
              {name} {page === "alerts" && alertsBadge}
            </a>
          ))}
        </nav>
        <button type="button" onClick={() => setKey(null)}>
          Sign out
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        <Content entry={entry} route={route} alerts={alerts} />
      </main>
    </div>
  );
}

function App(): JSX.Element {
  const [{ key, reason }, setSession] = useState<{ key: string | null; reason?: string }>({ key: storedKey() });
  useLayoutEffect(() => {
    const follow = (event: Event): void =>
      setSession({ key: storedKey(), reason: (event as CustomEvent).detail ?? undefined });
    // Signing out in one tab signs out of the others.
    const events = [KEY_CHANGED, "storage"];
    for (const name of events) addEventListener(name, follow);
    return () => {
      for (const name of events) removeEventListener(name, follow);
    };
  }, []);
  return key ? <Shell key={key} /> : <SignIn reason={reason} />;
}

function takeKeyFromLink(): void {
  const key = trimmed(new URLSearchParams(location.hash.slice(1)).get("key") ?? "");
  if (!key) return;
  history.replaceState(null, "", link("health"));
  setKey(key);
}

keepDatesWhole();
takeKeyFromLink();
addEventListener("hashchange", takeKeyFromLink);
render(<App />, document.body);
