import { useLayoutEffect, useState } from "preact/hooks";
import { type Query, withQuery } from "./api.ts";

// All that a page shows is in its address, so that a link can be passed on.

export interface Route {
  page: string;
  /** What follows the page, such as a dataset's name. */
  item: string;
  query: Record<string, string>;
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function readRoute(): Route {
  const [path = "", search] = location.hash.slice(2).split(/\?(.*)/);
  const [page, item = ""] = path.split("/");
  return {
    page: page || "health",
    item: decoded(item),
    query: Object.fromEntries(new URLSearchParams(search)),
  };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(readRoute);
  // A plain effect runs after a frame, and would miss a change of address before that.
  useLayoutEffect(() => {
    const follow = (): void => setRoute(readRoute());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

export const link = (path: string, query?: Query): string => `#/${withQuery(path, query)}`;

/** With `replace`, as for each letter typed, it adds no entry to the browser's history. */
export function change({ page, item }: Route, changes: Query, { replace = false } = {}): void {
  // The address may have changed since the caller was rendered.
  const current = readRoute();
  if (current.page !== page || current.item !== item) return;
  location[replace ? "replace" : "assign"](link(item ? `${page}/${item}` : page, { ...current.query, ...changes }));
  // The browser's own event comes later, and a second control that is changed before it would undo this change.
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** What to say if the address gives a parameter a value that is not among its options. */
export function unknownChoice(name: string, value: string, options: Record<string, string>): string | undefined {
  if (Object.hasOwn(options, value)) return undefined;
  return `There is no ${name} "${value}". Choose ${Object.keys(options).filter(Boolean).join(", ")}.`;
}
