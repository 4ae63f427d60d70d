export type RefusalCode =
  "invalid" | "unauthorized" | "forbidden" | "not_found" | "conflict" | "too_large" | "busy" | "unavailable";

/** An error that the user can act on. Its message is shown as it is, with no stack. */
export class Refusal extends Error {
  readonly code: RefusalCode;

  constructor(code: RefusalCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
