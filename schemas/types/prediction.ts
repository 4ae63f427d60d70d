// Generated from the JSON Schema by `npm run types`.

/**
 * A model scored candidates for a request.
 */
export interface Prediction {
  /**
   * Text of 1 to 128 characters. An integer is taken as its digits.
   */
  id: string | number;
  type: "prediction";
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
  request_id: string | number;
  /**
   * Text of 1 to 128 characters. An integer is taken as its digits.
   */
  model_version: string | number;
  candidates: {
    /**
     * Text of 1 to 128 characters. An integer is taken as its digits.
     */
    item_id: string | number;
    score?: number | null;
    /**
     * The probability with which the policy chose this item.
     */
    propensity?: number | null;
    inputs?: {
      [k: string]: unknown;
    } | null;
  }[];
  inputs?: {
    [k: string]: unknown;
  } | null;
  /**
   * Points to a saved copy of the model inputs.
   */
  inputs_ref?: string | null;
  /**
   * Experiment name to group.
   */
  experiments?: {
    [k: string]: string | number | boolean | null;
  } | null;
  /**
   * The scores were not used to choose what was shown.
   */
  shadow?: boolean | null;
}
