import type { JSX } from "preact";
import { count, plural, retentionRows } from "../../../../lib/figures.ts";
import { sumOf } from "../../../../lib/groups.ts";
import type { Receipt } from "../../../../schemas/types/api.ts";
import { request, useApi } from "../api.ts";
import { Command } from "../command.tsx";
import { Form, IdField } from "../forms.tsx";
import { Badge, Card, Header, Json, Loaded, Notice, Table, type Tone, time } from "../ui.tsx";

const REFRESH_MS = 3000;

/** The id stays out of the page's address, which browsers keep. */
function Erase({ onRecorded }: { onRecorded(): Promise<void> }): JSX.Element {
  async function erase({ user }: Record<string, string>, form: HTMLFormElement): Promise<string> {
    if (!user) throw new Error("Give the user's id, as your app sends it.");
    if (!confirm(`Erase everything of ${user}? It cannot be undone.`)) return "";
    await request("POST /v1/erasures", { body: { user_ids: [user], wait: false } });
    form.reset();
    await onRecorded();
    return "Recorded. Its receipt is below.";
  }
  return (
    <Card title="Erase a person" note="Give the id that your app sends. It needs the admin key.">
      <Form button="Erase" primary run={erase}>
        <IdField label="User id" name="user" />
      </Form>
    </Card>
  );
}

function statusOf({ verified_at, matched, people }: Receipt): [Tone, string] {
  if (!verified_at) return ["warn", "Pending"];
  if (matched === 0) return ["warn", "Nobody matched"];
  return matched !== null && matched < people
    ? ["warn", `${count(matched)} of ${count(people)} matched`]
    : ["good", "Verified"];
}

function Erasure({ receipt }: { receipt: Receipt }): JSX.Element {
  const { requested_at, requested_by, verified_at, removed, downloads, backups, warnings } = receipt;
  const [tone, status] = statusOf(receipt);
  return (
    <>
      <details class="entry">
        <summary>
          <Badge tone={tone}>{status}</Badge>
          <span class="quiet">{time(requested_at)}</span>
          <span>
            By {requested_by}
            {verified_at &&
              `: ${plural(sumOf(Object.values(removed), Number), "row")} removed, ${count(downloads.length + backups.length)} downloaded earlier`}
          </span>
        </summary>
        <Json value={receipt} />
      </details>
      {warnings.map((warning) => (
        <Notice key={warning}>{warning}</Notice>
      ))}
    </>
  );
}

export function PrivacyPage(): JSX.Element {
  const erasures = useApi("GET /v1/erasures", { refreshMs: REFRESH_MS });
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
        <Loaded from={useApi("GET /v1/retention")}>
          {(plan) => (
            <>
              {plan.waits && <Notice>{plan.waits}</Notice>}
              <Table
                name="Periods"
                headings={["What", "Kept for", "Due", ...(plan.shorter ? ["Configured", "Would go"] : [])]}
                rows={retentionRows(plan)}
              />
              {plan.shorter && (
                <>
                  <p>The configuration has a shorter period. It holds once you run this:</p>
                  <Command words={["retention", "apply", "--accept-shorter"]} />
                </>
              )}
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}
