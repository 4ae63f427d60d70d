// Sizes and times of the queue and the browser client. esbuild inlines constants only from a module without imports.

export const REQUEST_TIMEOUT_MS = 30_000;
export const FLUSH_TIMEOUT_MS = 10_000;
export const LONGEST_BACKOFF_MS = 60_000;
export const LONGEST_PAUSE_MS = 3_600_000;

/** A click this soon after another, with no press between, is a copy that the browser or the app dispatched. */
export const ECHO_MS = 500;
/** Browsers allow 64 KB in all for `keepalive` requests, and two batches are sent when the page is hidden. */
export const BATCH_BYTES = 30_000;

/** How long a tab owns its stored events without renewing. A hidden tab's timers may run only once a minute. */
export const TAB_LEASE_MS = 180_000;

export const MAX_SHOWINGS = 5000;
/** The values of `performance.navigation.type`. */
export const RELOAD = 1;
export const BACK_OR_FORWARD = 2;

export const SESSION_GAP_MS = 1_800_000;
export const REMEMBERED_MS = 30 * 86_400_000;
export const MAX_REMEMBERED = 500;

/** The points tested in a box. Each has its own row and column, so a cover from any side is measured in sevenths. */
export const POINTS = 7;
/** A cover with less opacity than this is a tint. The backdrops of modals start at about this. */
export const LEAST_OPACITY = 0.3;
/** A container that crops a card, and cannot be scrolled, counts as at least this many pixels, so a peek is no view. */
export const LEAST_CROP = 200;
