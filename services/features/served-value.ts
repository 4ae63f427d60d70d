export interface ServedValue {
  value: unknown;
  age_ms: number | null;
  status: "fresh" | "missing" | "stale";
  /** With `stale`, what was done about it. */
  fallback?: "keep" | "drop" | "constant" | "substitute" | "rule";
  variant?: string;
  substitute?: string;
  rule?: string;
}
