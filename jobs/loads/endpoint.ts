import { expandVariables } from "../../lib/alerts/settings.ts";
import type { Vector } from "../../lib/features/managed-sources.ts";
import { canonicalJson, ownValue } from "../../lib/json/canonical.ts";
import { show } from "../../lib/json/schema-errors.ts";
import type { Project } from "../../lib/project/project.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { moveCredentialsToHeader } from "../../lib/url-credentials.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import { nameKey } from "./runs.ts";

/** Calls the team's embedding service during one run. */
export interface Endpoint {
  /** Each request is an entity as JSON. Returns a JSON line of `key` and `values` for each that got a valid vector. */
  compute(requests: string[]): Promise<string[]>;
  /** The model version that was asked for, or else that of the first answer. */
  model?: string;
  /** The first thing that went wrong. */
  failure?: string;
  hasAnswered?: boolean;
}

const TRIES = 2;
/** After this many calls in a row have failed, the rest are not made. */
const MAX_FAILED_CALLS = 10;
/** Python's `json` module writes NaN and Infinity, which are not JSON. */
const NOT_FINITE = /(?<=[[,]\s*)(NaN|-?Infinity)(?=\s*[,\]])/g;

class Rejected extends Error {}

export function openEndpoint({ env }: Project, feature: Vector, wanted?: string): Endpoint {
  const { name, attributes, settings } = feature;
  const url = expandVariables(settings.url, env);
  if (!/^https?:/.test(url) || !URL.canParse(url))
    throw new UserError("invalid", `The url of ${name} must be an http or https URL`);
  const { address, headers } = moveCredentialsToHeader(url, { "content-type": "application/json" });
  let failedCalls = 0;

  async function call(requests: string[]): Promise<unknown[]> {
    const body = `{"feature":"${name}","model_version":${JSON.stringify(endpoint.model ?? null)},"entities":[${requests.join(",")}]}`;
    const signal = AbortSignal.timeout(parseDuration(settings.timeout));
    const response = await fetch(address, { method: "POST", headers, body, redirect: "manual", signal });
    const text = await response.text();
    if (!response.ok) throw new Rejected(`it answered with status ${response.status}`);
    const answer = JSON.parse(text.replaceAll(NOT_FINITE, "null"));
    const [model, vectors] = [ownValue(answer, "model_version"), ownValue(answer, "vectors")];
    if (!model || typeof model !== "string" || !Array.isArray(vectors) || vectors.length !== requests.length)
      throw new Error("its answer must have model_version, as text, and one entry in vectors for each entity");
    endpoint.model ??= model;
    if (model === endpoint.model) return vectors;
    throw new Error(
      `it answered with the model ${show(model)} and not ${show(endpoint.model)}. Only a rebuild changes the model`,
    );
  }

  async function tryCalling(requests: string[]): Promise<unknown[]> {
    for (let tries = 1; failedCalls < MAX_FAILED_CALLS; tries++) {
      try {
        const vectors = await call(requests);
        [failedCalls, endpoint.hasAnswered] = [0, true];
        return vectors;
      } catch (error) {
        // One bad entity may have caused the error status. Try each half, so that the others still get their vectors.
        const half = error instanceof Rejected ? Math.floor(requests.length / 2) : 0;
        if (half) return [...(await tryCalling(requests.slice(0, half))), ...(await tryCalling(requests.slice(half)))];
        failedCalls++;
        if (tries < TRIES) continue;
        endpoint.failure ??= `The endpoint failed: ${messageOf((error as Error).cause ?? error)}.`;
        break;
      }
    }
    return requests.map(() => null);
  }

  const endpoint: Endpoint = {
    model: wanted,
    compute: async (requests) =>
      (await tryCalling(requests)).flatMap((vector, index) => {
        const { key, has_history } = JSON.parse(requests[index] ?? "");
        if (!Array.isArray(vector) || vector.length !== settings.dimensions || !vector.every(Number.isFinite)) {
          endpoint.failure ??= `${nameKey(feature, key)} got a vector that is not ${settings.dimensions} finite numbers.`;
          return [];
        }
        const parts = [vector, endpoint.model, !has_history];
        return JSON.stringify({
          key,
          values: canonicalJson(Object.fromEntries(attributes.map((part, at) => [part, parts[at]]))),
        });
      }),
  };
  return endpoint;
}
