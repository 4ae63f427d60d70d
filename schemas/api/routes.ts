import { readdirSync } from "node:fs";
import { type JsonSchema, readJson, type Target } from "../files.ts";

// Each JSON file in this folder declares the `routes` of one subject, and the `definitions` that they share. Validation,
// the OpenAPI document and the types in ../types/api.ts (`npm run types`) all come from them.
//
// - A definition whose name has a capital letter first becomes a named type and an OpenAPI component. Others are inlined.
// - Requests set `additionalProperties: false`: a misspelt parameter that was ignored would give a result that looks right.
// - The `description` beside a `pattern` completes the error message "… must be".
// - Replies leave `additionalProperties` unset, so that clients allow for new fields. A test finds undeclared ones.

/** One member of `routes`. Its name is the method and the path, such as `GET /v1/erasures/:id`. */
export interface RouteEntry {
  summary: string;
  description?: string;
  /** The role whose key the route needs. The admin key always serves. */
  key: "client" | "server" | "reader" | "admin" | "none";
  params?: JsonSchema;
  query?: JsonSchema;
  body?: JsonSchema;
  /** The work takes long, so a caller that accepts NDJSON gets lines of progress before the reply. */
  progress?: boolean;
  reply?: JsonSchema;
  /** In place of `reply`: the media types of the file that the route sends. */
  download?: string[];
  /** By status: failures whose body is not simply an `ErrorBody`. */
  failures?: Record<string, JsonSchema>;
}

function readSection<Member>(section: "routes" | "definitions"): Map<string, [Member, file: string]> {
  const members = new Map<string, [Member, string]>();
  const names = readdirSync(new URL(".", import.meta.url)).filter((name) => name.endsWith(".json"));
  for (const file of names.sort().map((name) => `api/${name}`)) {
    for (const [name, member] of Object.entries(readJson(file)[section] ?? {})) {
      if (members.has(name)) throw new Error(`${file} declares ${name}, which another file has too`);
      members.set(name, [member, file]);
    }
  }
  return members;
}

/** Each route by name, with the file from which its `$ref`s start. */
export const readRoutes = (): Map<string, [RouteEntry, file: string]> => readSection("routes");

export const isNamedType = ({ file, name }: Target): boolean => file.startsWith("api/") && /^[A-Z]/.test(name);

export const readNamedTypes = (): Target[] =>
  [...readSection<JsonSchema>("definitions")]
    .map(([name, [schema, file]]) => ({ file, name, schema }))
    .filter(isNamedType);
