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
  const [high = 0, low = 0] = crypto.getRandomValues(new Uint32Array(2));
  const digits = `${hex(Date.now(), 12)}7${hex(sequence++, 3)}8${hex(high, 7)}${hex(low, 8)}`;
  return digits.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
