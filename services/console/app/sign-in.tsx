import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { request, setKey } from "./api.ts";
import { valuesOf } from "./forms.tsx";

export const Brand = (): JSX.Element => (
  <div class="brand">
    <img src="icon.svg" alt="" width="26" height="26" /> Joinery
  </div>
);

export function SignIn({ reason }: { reason?: string }): JSX.Element {
  const [problem, setProblem] = useState(reason);
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const { key = "" } = valuesOf(event.target as HTMLFormElement);
    setProblem("");
    request("GET /v1/alerts", { key }).then(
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
