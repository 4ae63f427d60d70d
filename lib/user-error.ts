export type UserErrorCode =
  "invalid" | "unauthorized" | "forbidden" | "not_found" | "conflict" | "too_large" | "busy" | "unavailable";

/** An error that the user can act on. Its message is shown as it is, with no stack. */
export class UserError extends Error {
  readonly code: UserErrorCode;

  constructor(code: UserErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
