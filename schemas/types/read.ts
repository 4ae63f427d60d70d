// Generated from the JSON Schema by `npm run types`.

/**
 * Asks for features, or groups of them, for each of some entities.
 */
export interface FeatureRead {
  /**
   * @minItems 1
   * @maxItems 1000
   */
  features: string[];
  entities: {
    user_id?: string | number | null;
    item_id?: string | number | null;
    session_id?: string | number | null;
    request_id?: string | number | null;
    model_version?: string | number | null;
    position?: number | null;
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
    inputs?: {
      [k: string]: unknown;
    } | null;
    /**
     * Experiment name to group.
     */
    experiments?: {
      [k: string]: string | number | boolean | null;
    } | null;
  }[];
  request_id?: string | number | null;
}
