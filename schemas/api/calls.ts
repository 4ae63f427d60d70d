import type { Routes } from "../types/api.ts";

// What the server and its clients know of a route from its name. Browsers load this file too.

export type RouteName = keyof Routes;
export type ReplyOf<Name extends RouteName> = Routes[Name] extends { reply: infer Reply } ? Reply : never;
export type BodyOf<Name extends RouteName> = Routes[Name] extends { body: infer Body } ? Body : never;

/** A client writes a number or a flag as text itself, and leaves out a parameter that has no value. */
type Unwritten<Texts> = { [Name in keyof Texts]: Texts[Name] | number | boolean | undefined };

/** The `params`, `query` and `body` of a call, as far as the route has them. */
export type InputOf<Name extends RouteName> = {
  [Part in keyof Routes[Name] as Extract<Part, "params" | "query" | "body">]: Part extends "body"
    ? Routes[Name][Part]
    : Unwritten<NonNullable<Routes[Name][Part]>>;
};

/** The argument after a route's name: its input and a client's own `Options`. It is optional if all its members are. */
export type CallArguments<Name extends RouteName, Options = unknown> = object extends InputOf<Name> & Options
  ? [input?: InputOf<Name> & Options]
  : [input: InputOf<Name> & Options];

/** The input of any route, for the one function in each client that sends it. */
export interface AnyInput {
  params?: object;
  query?: object;
  body?: object;
}

export const methodOf = (name: RouteName): "GET" | "POST" => (name.startsWith("GET ") ? "GET" : "POST");

/** The path with its `:parameters`, as Fastify takes it. */
export const patternOf = (name: RouteName): string => name.slice(name.indexOf("/"));

export function pathOf(name: RouteName, params: object = {}): string {
  const values = new Map(Object.entries(params));
  return patternOf(name).replaceAll(/:(\w+)/g, (_, param) => encodeURIComponent(values.get(param)));
}
