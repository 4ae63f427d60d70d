import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Receipt } from "../../../../jobs/privacy/receipts.ts";
import type { RetentionPlan } from "../../../../jobs/retention/retention.ts";
import { count, plural, retentionRows } from "../../../../lib/figures.ts";
import { sumOf } from "../../../../lib/groups.ts";
import { request, useApi } from "../api.ts";
import { Action, Badge, Card, Header, Json, Loaded, Table, time } from "../ui.tsx";

const REFRESH_MS = 3000;

/** The id stays out of the page's address, which browsers keep. */
function Erase({ onRecorded }: { onRecorded(): void }): JSX.Element {
  const [user, setUser] = useState("");
  async function erase(): Promise<string> {
    if (!user.trim()) throw new Error("Give the user's id, as your app sends it.");
    if (!confirm(`Erase everything of ${user.trim()}? It cannot be undone.`)) return "";
    await request("erasures", { user_ids: [user.trim()], wait: false });
    setUser("");
    onRecorded();
    return "Recorded. Its receipt is below.";
  }
  return (
    <Card title="Erase a person" note="It needs the admin key.">
      <div class="row controls">
        <label>
          User id
          <input value={user} autocomplete="off" onInput={({ currentTarget }) => setUser(currentTarget.value)} />
        </label>
        <Action run={erase} primary>
          Erase
        </Action>
      </div>
    </Card>
  );
}

const Erasure = ({ receipt }: { receipt: Receipt }): JSX.Element => (
  <details class="entry">
    <summary>
      <Badge tone={receipt.verified_at ? "good" : "warn"}>{receipt.verified_at ? "Verified" : "Pending"}</Badge>
      <span class="quiet">{time(receipt.requested_at)}</span>
      <span>
        By {receipt.requested_by}
        {receipt.verified_at &&
          `: ${plural(sumOf(Object.values(receipt.removed), Number), "row")} removed, ${count(receipt.downloads.length + receipt.backups.length)} downloaded earlier`}
      </span>
    </summary>
    <Json value={receipt} />
  </details>
);

export function PrivacyPage(): JSX.Element {
  const erasures = useApi<{ erasures: Receipt[] }>("erasures", REFRESH_MS);
  return (
    <>
      <Header title="Privacy" />
      <Erase onRecorded={erasures.reload} />
      <Card title="Receipts">
        <Loaded from={erasures}>
          {({ erasures: receipts }) => (
            <div>
              {receipts.length === 0 && <p class="quiet">No erasure has been requested.</p>}
              {receipts.map((receipt) => (
                <Erasure key={receipt.id} receipt={receipt} />
              ))}
            </div>
          )}
        </Loaded>
      </Card>
      <Card title="Retention" note="Counted from the day on which a record was stored.">
        <Loaded from={useApi<RetentionPlan>("retention")}>
          {(plan) => (
            <>
              <Table
                name="Periods"
                headings={["What", "Kept for", "Due", ...(plan.shorter ? ["Configured", "Would go"] : [])]}
                rows={retentionRows(plan)}
              />
              {plan.shorter && (
                <p>
                  The configuration has a shorter period. It holds once you run{" "}
                  <code>joinery retention apply --accept-shorter</code>.
                </p>
              )}
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}
