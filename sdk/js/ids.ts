/** What a missing value turns into when a template or a conversion makes text of it. */
const PLACEHOLDER = /^(|nan|none|null|undefined|<na>|\[object object]|\\n|0{8}(-0{4}){3}-0{12})$/i;

/** An id as text, or "" if it is absent or a placeholder. */
export const idText = (id: unknown): string => String(id).replace(PLACEHOLDER, "");

let sequence = 0;

/**
 * A UUID of version 7: the time, a counter that orders those of one millisecond, and 60 random bits. The `uuid`
 * package would take a fifteenth of the browser client's size.
 */
export function uuid(): string {
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, "0").slice(-digits);
  const time = hex(Date.now(), 12);
  const random = (digits: number): string => hex(crypto.getRandomValues(new Uint32Array(1))[0] as number, digits);
  return `${time.slice(0, 8)}-${time.slice(8)}-7${hex(sequence++, 3)}-8${random(3)}-${random(6)}${random(6)}`;
}
