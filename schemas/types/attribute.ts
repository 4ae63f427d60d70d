// Generated from the JSON Schema by `npm run types`.

/**
 * Facts about an item, a user or another entity changed or were confirmed.
 */
export interface Attribute {
  /**
   * Text of 1 to 128 characters. An integer is taken as its digits.
   */
  id: string | number;
  type: "attribute";
  /**
   * RFC 3339 with an offset, or epoch milliseconds.
   */
  time: string | number;
  /**
   * The device's clock at the moment of sending, stamped anew on each try.
   */
  sent_at?: string | number | null;
  /**
   * Server clock minus device clock, for senders that cannot stamp sent_at.
   */
  clock_offset_ms?: number | null;
  schema_version?: number | null;
  user_id?: string | number | null;
  session_id?: string | number | null;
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
  properties?: {
    [k: string]: unknown;
  } | null;
  /**
   * Text of 1 to 128 characters. An integer is taken as its digits.
   */
  entity: string | number;
  /**
   * Text of 1 to 128 characters. An integer is taken as its digits.
   */
  key: string | number;
  /**
   * Only the names listed change. null clears one.
   */
  values: {
    [k: string]: number | string | boolean | number[] | null;
  };
}
