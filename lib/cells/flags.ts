/** The words are those of programs and of spreadsheets in several languages. The rest is how tools print MySQL's BIT. */
const TRUE = "1 true t yes y on wahr ja vrai oui verdadero sí verdadeiro vero waar \x01 \\x01 0x01 b'1' b'\\x01'";
const FALSE = "0 false f no n off falsch nein faux non falso onwaar \0 \\0 \\x00 0x00 b'0' b'\\x00'";
const WORDS = new Map(
  [TRUE, FALSE].flatMap((words) => words.split(" ").map((word) => [word, words === TRUE] as const)),
);
const ZERO = /^[+-]?(0+([.,]0*)?|[.,]0+)(e[+-]?\d+)?\s?%?$/;
const ONE = /^\+?1([.,]0*)?(e[+-]?0+)?$/;

/** Undefined if the cell is no flag. */
export function asFlag(cell: unknown): boolean | undefined {
  if (typeof cell === "boolean") return cell;
  if (typeof cell !== "string") return cell === 0 || cell === 1 ? cell === 1 : undefined;
  const known = WORDS.get(cell);
  if (known !== undefined) return known;
  const word = cell.normalize("NFKC").trim().toLowerCase();
  return WORDS.get(word) ?? (ZERO.test(word) ? false : ONE.test(word) || undefined);
}
