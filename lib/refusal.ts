export type RefusalCode = "invalid" | "not_found" | "conflict" | "too_large" | "unavailable";

/** An error that the user can act on. Its message is shown as it is, with no stack. */
export class Refusal extends Error {
  readonly code: RefusalCode;

  constructor(code: RefusalCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
