// Generated from the JSON Schema by `npm run types`.

export type ScalarType = "number" | "text" | "boolean";
export type Condition =
  | string
  | number
  | boolean
  | {
      in?: (string | number | boolean)[];
      not?: string | number | boolean | (string | number | boolean)[];
      gt?: string | number;
      gte?: string | number;
      lt?: string | number;
      lte?: string | number;
      exists?: boolean;
    };

/**
 * Says which events each row of a table yields.
 */
export interface MappingFile {
  timezone?: string;
  time_format?: string;
  consent?: boolean;
  header?: boolean;
  quotes?: boolean;
  escape?: string;
  delimiter?: string;
  decimal?: "." | ",";
  encoding?: string;
  null_values?: (string | number | null)[];
  types?: {
    [k: string]: ScalarType;
  };
  /**
   * @minItems 1
   */
  events?: EventTemplate[];
}
export interface EventTemplate {
  type: "impression" | "prediction" | "outcome" | "attribute";
  /**
   * @minItems 1
   */
  each?: string | string[];
  separator?: string;
  pattern?: string;
  when?: string | Record<string, string | number | boolean | object>;
  where?: Where;
  columns?: {
    /**
     * @minItems 1
     */
    [k: string]: string | number | (string | number)[];
  };
  constants?: {
    [k: string]: unknown;
  };
  properties?: "rest";
}
export interface Where {
  [k: string]: Condition;
}
