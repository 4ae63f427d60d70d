/** A quick first test. V8 skips through text when `\d` is repeated like this, but not for `\d{16}`. */
const SIXTEEN_DIGITS = new RegExp("\\d".repeat(16));
const MAY_HOLD_LONG_INTEGER = /[:,[]\s*-?\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?(?:\d[\d.eE+-]*|Infinity)|NaN/g;
/** Python's `json` module writes these, although JSON does not have them. */
const NOT_FINITE: Record<string, string> = { NaN: "null", Infinity: "1e999", "-Infinity": "-1e999" };

/** JSON as data tools write it. NaN is null. With `exact`, an integer that is too large for a number is kept as its digits. */
export function parseLenient(text: string, exact: boolean): unknown {
  const quotesIntegers = exact && SIXTEEN_DIGITS.test(text) && MAY_HOLD_LONG_INTEGER.test(text);
  if (!quotesIntegers && !text.includes("NaN") && !text.includes("Infinity")) return JSON.parse(text);
  const isTooLong = (token: string): boolean => /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token));
  return JSON.parse(
    text.replace(STRING_OR_NUMBER, (token) =>
      token[0] === '"' ? token : quotesIntegers && isTooLong(token) ? `"${token}"` : (NOT_FINITE[token] ?? token),
    ),
  );
}
