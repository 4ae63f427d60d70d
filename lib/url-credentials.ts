/** `fetch` refuses a URL with a user and a password, so they become a header. */
export function moveCredentialsToHeader(
  url: string,
  own: Record<string, string> = {},
): { address: URL; headers: Headers } {
  const [address, headers] = [new URL(url), new Headers(own)];
  if (address.username) {
    const credentials = decodeURIComponent(`${address.username}:${address.password}`);
    headers.set("authorization", `Basic ${Buffer.from(credentials).toString("base64")}`);
    Object.assign(address, { username: "", password: "" });
  }
  return { address, headers };
}
