import "./style.css";
import { type JSX, render } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { AlertList } from "../../api/alerts.ts";
import { KEY_CHANGED, request, setKey, storedKey, useApi } from "./api.ts";
import { keepDatesWhole } from "./dates.tsx";
import { valuesOf } from "./forms.tsx";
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
import { Badge, Empty } from "./ui.tsx";

const PAGES = new Map<string, [name: string, Page: (props: PageProps) => JSX.Element]>([
  ["health", ["Health", HealthPage]],
  ["alerts", ["Alerts", AlertsPage]],
  ["datasets", ["Datasets", DatasetsPage]],
  ["features", ["Features", FeaturesPage]],
  ["loads", ["Loads", LoadsPage]],
  ["fields", ["Fields", FieldsPage]],
  ["trace", ["Trace", TracePage]],
  ["quarantine", ["Quarantine", QuarantinePage]],
  ["privacy", ["Privacy", PrivacyPage]],
  ["live", ["Live", LivePage]],
]);
const ALERTS_REFRESH_MS = 15_000;

const Brand = (): JSX.Element => (
  <div class="brand">
    <img src="icon.svg" alt="" width="26" height="26" /> Joinery
  </div>
);

const NoSuchPage = (): JSX.Element => (
  <Empty title="There is no such page">
    <a href={link("health")}>Go to Health</a>
  </Empty>
);

function SignIn({ reason }: { reason?: string }): JSX.Element {
  const [problem, setProblem] = useState(reason);
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const { key = "" } = valuesOf(event.target as HTMLFormElement);
    request("alerts", undefined, key).then(
      () => setKey(key),
      ({ message }: Error) => setProblem(message),
    );
  }
  return (
    <main class="door">
      <form class="card" onSubmit={submit}>
        <Brand />
        <h1>Sign in</h1>
        <p class="quiet">
          <code>npx joinery keys</code> shows the keys. The reader key can look; the admin key can also silence, replay
          and erase.
        </p>
        <label>
          Key
          <input name="key" type="password" autocomplete="current-password" required />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
        <p role="alert" class="problem">
          {problem}
        </p>
      </form>
    </main>
  );
}

function Shell(): JSX.Element {
  const route = useRoute();
  const alerts = useApi<AlertList>("alerts", ALERTS_REFRESH_MS);
  const firing = alerts.data?.alerts.filter(({ status }) => status === "firing").length ?? 0;
  const [title, Page] = PAGES.get(route.page) ?? ["Not found", NoSuchPage];
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${firing ? `(${firing}) ` : ""}${title} · Joinery`;
  }, [title, firing]);
  useEffect(() => void scrollTo(0, 0), [route.page, route.item]);
  return (
    <div class="shell">
      <header class="side">
        <button type="button" class="skip" onClick={() => main.current?.focus()}>
          Skip to the page
        </button>
        <Brand />
        <nav aria-label="Pages">
          {[...PAGES].map(([page, [name]]) => (
            <a key={page} href={link(page)} aria-current={page === route.page ? "page" : undefined}>
              {name} {page === "alerts" && firing > 0 && <Badge tone="bad">{firing}</Badge>}
            </a>
          ))}
        </nav>
        <button type="button" onClick={() => setKey(null)}>
          Sign out
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        <Page route={route} alerts={alerts} />
      </main>
    </div>
  );
}

function App(): JSX.Element {
  const [{ key, reason }, setSession] = useState<{ key: string | null; reason?: string }>({ key: storedKey() });
  useEffect(() => {
    const follow = (event: Event): void =>
      setSession({ key: storedKey(), reason: (event as CustomEvent).detail ?? undefined });
    addEventListener(KEY_CHANGED, follow);
    return () => removeEventListener(KEY_CHANGED, follow);
  }, []);
  return key ? <Shell key={key} /> : <SignIn reason={reason} />;
}

function takeKeyFromLink(): void {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  history.replaceState(null, "", link("health"));
  setKey(key);
}

keepDatesWhole();
takeKeyFromLink();
addEventListener("hashchange", takeKeyFromLink);
render(<App />, document.body);
