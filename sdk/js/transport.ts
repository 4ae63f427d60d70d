export interface Answer {
  status: number;
  body: string;
  retryAfter?: string | null;
}

/** Posts a batch to the collector. It rejects if there is no answer. */
export type Transport = (body: string, signal: AbortSignal) => Promise<Answer>;

export const routeAt = (url: string, path: string): string => `${url.replace(/\/+$/, "")}/v1/${path}`;

export async function post(url: string, request: RequestInit): Promise<Answer> {
  const response = await fetch(url, { method: "POST", ...request });
  return { status: response.status, body: await response.text(), retryAfter: response.headers.get("retry-after") };
}

export const fetchTransport =
  (url: string, key: string): Transport =>
  (body, signal) =>
    post(routeAt(url, "events"), {
      body,
      signal,
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    });
