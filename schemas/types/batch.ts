// Generated from the JSON Schema by `npm run types`.

/**
 * Events with the values that they share.
 */
export interface Batch {
  /**
   * The device's clock at the moment of sending, stamped anew on each try.
   */
  sent_at?: string | number | null;
  /**
   * Server clock minus device clock, for senders that cannot stamp sent_at.
   */
  clock_offset_ms?: number | null;
  /**
   * Required when the event has a user or session, or describes one.
   */
  consent?: boolean | null;
  context?: {
    app_version?: string | number | null;
    platform?: string | number | null;
    surface?: string | number | null;
    locale?: string | number | null;
    region?: string | number | null;
  } | null;
  events: unknown[];
}
