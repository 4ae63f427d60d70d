import { useEffect, useRef, useState } from "preact/hooks";
import {
  type AnyInput,
  type CallArguments,
  type InputOf,
  methodOf,
  pathOf,
  type ReplyOf,
  type RouteName,
} from "../../../schemas/api/calls.ts";

export type Query = Record<string, string | number | boolean | null | undefined>;

const STORED_KEY = "joinery.key";
export const KEY_CHANGED = "joinery-key";

export const NO_ANSWER = "Joinery does not answer. Check that the server is running and that you can reach it.";

export const storedKey = (): string | null => localStorage.getItem(STORED_KEY);

/** `detail` tells the sign-in page why it is shown. */
export function setKey(key: string | null, detail?: string): void {
  if (key === null) localStorage.removeItem(STORED_KEY);
  else localStorage.setItem(STORED_KEY, key);
  dispatchEvent(new CustomEvent(KEY_CHANGED, { detail }));
}

export function withQuery(path: string, query: object = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : []));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** Relative to the console, so that it also works under a proxy's prefix. People read it, so `feed@1` keeps its `@`. */
export function apiUrl<Name extends RouteName>(name: Name, input: Omit<InputOf<Name>, "body">): string {
  const { params, query } = input as AnyInput;
  return new URL(withQuery(`..${pathOf(name, params).replaceAll("%40", "@")}`, query), location.href).href;
}

export async function request<Name extends RouteName>(
  name: Name,
  ...[input]: CallArguments<Name, { key?: string }>
): Promise<ReplyOf<Name>> {
  const {
    body = methodOf(name) === "POST" ? {} : undefined,
    key = storedKey(),
    ...target
  } = (input ?? {}) as AnyInput & { key?: string };
  // `fetch` fails on such a header just as it does without a network.
  if (/[^ -\xff]/.test(key ?? "")) throw new Error("That is not a key: it has a character that no key has.");
  const headers = { authorization: `Bearer ${key}`, ...(body ? { "content-type": "application/json" } : {}) };
  const response = await fetch(apiUrl(name, target as InputOf<Name>), {
    method: methodOf(name),
    headers,
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.ok) {
    return response.json().catch(() => {
      throw new Error("The answer was cut short, or is not from Joinery.");
    });
  }
  const { message = `The server answered with status ${response.status}.` } = await response.json().catch(() => ({}));
  if (response.status === 401 && key === storedKey()) setKey(null, message);
  throw new Error(message);
}

export interface Loading<Data> {
  data?: Data;
  error?: string;
  /** Resolves once the new answer, or the error, is in place. */
  reload(): Promise<void>;
}

/**
 * Loads a route's reply, and keeps it during a refresh. It never returns the reply for another URL or an outdated
 * request.
 */
export function useApi<Name extends RouteName>(
  name: Name,
  ...input: CallArguments<Name, { refreshMs?: number }>
): Loading<ReplyOf<Name>> {
  const url = apiUrl(name, (input[0] ?? {}) as InputOf<Name>);
  const refreshMs = input[0]?.refreshMs;
  const [state, setState] = useState<{ url?: string; data?: ReplyOf<Name>; error?: string }>({});
  const reload = useRef(async () => {});
  useEffect(() => {
    let [newest, timer] = [0, 0];
    async function load(): Promise<void> {
      const own = ++newest;
      clearTimeout(timer);
      const outcome = await request(name, ...(input as CallArguments<Name, { key?: string }>)).then(
        (data) => ({ data, error: undefined }),
        ({ message }: Error) => ({ error: message }),
      );
      if (own !== newest) return;
      setState((before) => ({ ...(before.url === url && before), url, ...outcome }));
      if (refreshMs) timer = window.setTimeout(load, refreshMs);
    }
    reload.current = load;
    void load();
    return () => {
      newest++;
      clearTimeout(timer);
      reload.current = async () => {};
    };
  }, [url, refreshMs]);
  return { ...(state.url === url && state), reload: () => reload.current() };
}
