import { isPlaceholder } from "../lib/events/placeholders.ts";

/**
 * What a pasted id may stand for: itself, since an app's ids may really begin or end with a space, and then the id
 * without the spaces that copying may have added.
 */
export function spellingsOf(id: string): string[] {
  const trimmed = id.trim();
  return trimmed === id || trimmed === "" || isPlaceholder(trimmed) ? [id] : [id, trimmed];
}
