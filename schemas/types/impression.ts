// Generated from the JSON Schema by `npm run types`.

/**
 * An item was shown to someone.
 */
export interface Impression {
  /**
   * Text of 1 to 128 characters. An integer is taken as its digits.
   */
  id: string | number;
  type: "impression";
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
  item_id: string | number;
  position: number;
  request_id?: string | number | null;
  model_version?: string | number | null;
  /**
   * Experiment name to group.
   */
  experiments?: {
    [k: string]: string | number | boolean | null;
  } | null;
  /**
   * What the model gave this item. It comes before the score in the request's prediction.
   */
  score?: number | null;
  /**
   * The probability with which the policy chose this item.
   */
  propensity?: number | null;
  visible_fraction?: number | null;
  visible_ms?: number | null;
  inputs?: {
    [k: string]: unknown;
  } | null;
  /**
   * Points to a saved copy of the model inputs.
   */
  inputs_ref?: string | null;
}
