import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { roughDuration } from "../../../../lib/time/duration.ts";
import type { DatasetTrace, EventView, Trace } from "../../../../schemas/types/api.ts";
import { useApi } from "../api.ts";
import { VERBATIM, valuesOf } from "../forms.tsx";
import { change, link } from "../route.ts";
import { Badge, Card, Empty, Facts, Header, Json, Loaded, Notice, type Tone, time } from "../ui.tsx";
import type { PageProps } from "./props.ts";

interface Moment {
  at: string;
  title: string;
  tone: Tone;
  body: ComponentChildren;
}

const exact = (iso: string): string => iso.replace("T", " ").replace("Z", "");
const text = (value: unknown): string | undefined =>
  typeof value === "object" ? JSON.stringify(value) : value?.toString();

function eventMoment(title: string, tone: Tone, event: EventView): Moment {
  const [candidate] = event.candidates ?? [];
  const facts = {
    Happened: exact(event.event_time),
    "Device clock": exact(event.device_time),
    Received: exact(event.received_at),
    Score: text(event.score ?? candidate?.score),
    Inputs: event.inputs || candidate?.inputs ? text({ ...event.inputs, ...candidate?.inputs }) : undefined,
    Value: text(event.value),
  };
  const body = (
    <>
      <Facts facts={facts} />
      <details>
        <summary>The whole event</summary>
        <Json value={event} />
      </details>
    </>
  );
  return { at: event.event_time, title, tone, body };
}

function momentsOf({ impression, prediction, other_predictions, outcomes, copies, rejected }: Trace): Moment[] {
  const note = (at: string, title: string, tone: Tone, words: string): Moment => ({
    at,
    title,
    tone,
    body: <p class="quiet">{words}</p>,
  });
  return [
    ...(prediction ? [eventMoment(`Scored by ${prediction.model_version}`, "good", prediction)] : []),
    ...other_predictions.map((other) =>
      eventMoment(`Scored by ${other.model_version}${other.shadow ? " in shadow" : ""}, not joined`, "", other),
    ),
    ...(impression
      ? [
          eventMoment(
            `Shown: ${impression.item_id} at position ${impression.position ?? "unknown"}`,
            "good",
            impression,
          ),
        ]
      : []),
    ...outcomes.map((outcome) =>
      eventMoment(`Outcome: ${outcome.action}${outcome.impression_id ? "" : ", by last touch"}`, "good", outcome),
    ),
    ...copies.map(({ received_at, type, id, conflict }) =>
      note(
        received_at,
        conflict ? "A copy with other content" : "A copy",
        conflict ? "bad" : "",
        `Of ${type} ${id}. The first one counts.`,
      ),
    ),
    ...rejected.map(({ received_at, type, id, message, state }) =>
      state === "stored"
        ? note(received_at, `Rejected, and recovered since: ${type} ${id}`, "", message)
        : note(received_at, `Rejected: ${type} ${id}`, "bad", message),
    ),
  ].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
}

function Timeline({ trace }: { trace: Trace }): JSX.Element {
  const shownAt = trace.impression && Date.parse(trace.impression.event_time);
  const since = (at: string): string =>
    shownAt === null ? time(at) : `${Date.parse(at) < shownAt ? "" : "+"}${roughDuration(Date.parse(at) - shownAt)}`;
  const gap = trace.impression
    ? !trace.prediction && "No prediction is joined to it."
    : "The impression itself is not in the store.";
  return (
    <Card title="Timeline" note={`Times are UTC. ${gap || ""}`}>
      {trace.truncated && <Notice>It has more events than are listed here. The labels count them all.</Notice>}
      <ol class="timeline">
        {momentsOf(trace).map(({ at, title, tone, body }, index) => (
          <li key={index} class={tone}>
            <div class="row spread">
              <h3>{title}</h3>
              <span class="quiet">{since(at)}</span>
            </div>
            {body}
          </li>
        ))}
      </ol>
    </Card>
  );
}

/** A value may have no age, such as a count of 0, which no event gave. */
function featureText({ value, age_ms, stale }: DatasetTrace["features"][string]): string {
  const isMissing = value === null || value === undefined;
  if (isMissing && age_ms === null) return "Not known";
  const remarks = [age_ms !== null && `${roughDuration(age_ms)} old`, stale && "stale"].filter(Boolean).join(" and ");
  return [isMissing ? "No value" : JSON.stringify(value), remarks].filter(Boolean).join(", ");
}

function Verdict({
  verdict: { dataset, is_example, reason, labels, features, moment, published },
}: {
  verdict: DatasetTrace;
}): JSX.Element {
  const known = Object.entries(features).map(([name, feature]) => [name, featureText(feature)]);
  const held = Object.entries(published?.labels ?? {})
    .map(([name, label]) => `${name} = ${label}`)
    .join(", ");
  return (
    <section class="card">
      <div class="row">
        <h2>
          <a href={link(`datasets/${dataset}`)}>{dataset}</a>
        </h2>
        <Badge tone={is_example ? "good" : "warn"}>{is_example ? "An example" : "Not an example"}</Badge>
      </div>
      <p>{reason}</p>
      {Object.entries(labels).map(([name, { label, reason }]) => (
        <div key={name}>
          <h3>
            {name} {is_example ? "=" : "would be"} {label}
          </h3>
          <p class="quiet">{reason}</p>
        </div>
      ))}
      {known.length > 0 && <h3>Features as known at {time(moment)}</h3>}
      <Facts facts={Object.fromEntries(known)} />
      <p class="quiet">
        {published
          ? `Revision ${published.revision} ${held ? `has ${held}` : "does not hold it"}.`
          : "It has not been built."}
      </p>
    </section>
  );
}

function Found({ id }: { id: string }): JSX.Element {
  return (
    <Loaded from={useApi("GET /v1/trace", { query: { impression_id: id } })}>
      {(trace) => (
        <div class="grid">
          <Timeline trace={trace} />
          <div class="stack">
            {trace.datasets.map((verdict) => (
              <Verdict key={verdict.dataset} verdict={verdict} />
            ))}
          </div>
        </div>
      )}
    </Loaded>
  );
}

export function TracePage({ route }: PageProps): JSX.Element {
  const { id } = route.query;
  // Submitting the same id again raises `round`, which remounts the result and so fetches it afresh.
  const [round, setRound] = useState(0);
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const form = event.target as HTMLFormElement;
    // An id that came in a link is exact, even if it has spaces around it.
    const wanted = new FormData(form).get("id") === id ? id : valuesOf(form).id;
    if (wanted === id) setRound(round + 1);
    else change(route, { id: wanted });
  }
  return (
    <>
      <Header title="Trace" />
      <form class="row controls" onSubmit={submit}>
        <label class="grow">
          Impression id
          <input key={id} name="id" defaultValue={id} required {...VERBATIM} />
        </label>
        <button type="submit" class="primary">
          Trace
        </button>
      </form>
      {id ? (
        <Found key={round} id={id} />
      ) : (
        <Empty title="Follow one impression">
          <p>
            See what the model saw, what happened next, and why each dataset labels it so. Take an id from a dataset's{" "}
            <code>impression_id</code> column, or from <a href={link("live")}>the live events</a>.
          </p>
        </Empty>
      )}
    </>
  );
}
