import type { Manifest } from "../../schemas/types/api.ts";
/**
 * A revision that is gone has either expired or been withdrawn, and `expired_at` dates both. It was withdrawn if it went
 * with the build of a corrected definition. `others` must hold the version's later revisions.
 */
export const wasWithdrawn = ({ expired_at, definition_hash }: Manifest, others: readonly Manifest[]): boolean =>
  others.some((other) => other.built_at === expired_at && other.definition_hash !== definition_hash);
