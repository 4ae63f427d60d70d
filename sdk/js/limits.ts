// Sizes and times of the queue and the browser client. esbuild inlines constants only from a module without imports.

export const REQUEST_TIMEOUT_MS = 30_000;
export const FLUSH_TIMEOUT_MS = 10_000;
export const LONGEST_BACKOFF_MS = 60_000;
export const LONGEST_PAUSE_MS = 3_600_000;

/** A click this soon after another, with no press between, was made by the browser or the app from that one. */
export const ECHO_MS = 500;
/** Requests that outlive the page share 64 KB, and two are sent when it hides. */
export const BATCH_BYTES = 30_000;

/** A hidden tab's timers may run only once a minute. */
export const TAB_LEASE_MS = 180_000;

export const MAX_SHOWINGS = 5000;

export const SESSION_GAP_MS = 1_800_000;
export const REMEMBERED_MS = 30 * 86_400_000;
export const MAX_REMEMBERED = 500;
