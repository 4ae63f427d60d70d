const WORDS = new Map<string, boolean>([
  ...[
    "1",
    "true",
    "t",
    "yes",
    "y",
    "on",
    "\x01",
    "wahr",
    "ja",
    "vrai",
    "oui",
    "verdadero",
    "sí",
    "verdadeiro",
    "vero",
    "waar",
  ].map((word) => [word, true] as const),
  ...["0", "false", "f", "no", "n", "off", "\0", "falsch", "nein", "faux", "non", "falso", "onwaar"].map(
    (word) => [word, false] as const,
  ),
]);
const ZERO = /^[+-]?(0+([.,]0*)?|[.,]0+)(e[+-]?\d+)?\s?%?$/;
const ONE = /^\+?1([.,]0*)?(e[+-]?0+)?$/;

/** Undefined if the cell is no flag. */
export function asFlag(cell: unknown): boolean | undefined {
  if (typeof cell === "boolean") return cell;
  if (typeof cell !== "string") return cell === 0 || cell === 1 ? cell === 1 : undefined;
  const known = WORDS.get(cell);
  if (known !== undefined) return known;
  const word = cell.trim().toLowerCase();
  return WORDS.get(word) ?? (ZERO.test(word) ? false : ONE.test(word) || undefined);
}
