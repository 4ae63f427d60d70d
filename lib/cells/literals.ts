import { BadCell } from "./bad-cell.ts";
import { isMissingText } from "./missing.ts";
import { mustStayText, PLAIN_NUMBER } from "./numbers.ts";

// One grammar reads the lists and records that tools print into a cell when they do not write JSON:
//
//   Python       ['a', None]  ('a',)  {'sku': 'a'}  [np.int64(1)]      Athena      [a, b]  [{sku=a, hit=true}]
//   numpy        ['a' 'b']  [1. 2.]  array([1, 2])                     PostgreSQL  {a,"b c",NULL}
//   ClickHouse   ['a','b']  [('a',1)]                                  DuckDB      [a, 'b, c']  [{'sku': a}]

const QUOTED = String.raw`'[^'\\]*(?:\\[^][^'\\]*)*'|"[^"\\]*(?:\\[^][^"\\]*)*"`;
const sticky = (pattern: string): RegExp => new RegExp(pattern, "y");
const STRING = sticky(QUOTED);
const KEY = sticky(String.raw`\s*(?:(${QUOTED})\s*[:=]|(\d+):\s|([\w.-]+)=)`);
const CALLEE = String.raw`np\.\w{1,12}|array|Decimal|Timestamp|UUID`;
const CALL = sticky(String.raw`(?:${CALLEE})\(`);
const DATETIME = sticky(
  String.raw`datetime\.date(?:time)?\((\d+(?:, \d+){2,6})(, tzinfo=(?:datetime\.timezone\.utc|<UTC>|[\w.]*ZoneInfo\(key='UTC'\)))?\)`,
);
const NUMPY_FLAG = sticky(String.raw`np\.(True|False)_`);
const TUPLE = sticky(String.raw`\((?=['"\d[-]|(?:NULL|None|nan|[Tt]rue|[Ff]alse),)`);
const SPACE = sticky(String.raw`\s*`);
const BARE: Record<string, RegExp> = { "]": /[^,\]]*/y, ")": /[^,)]*/y, "}": /[^,}]*/y };
const WORD = /[^\s\]]*/y;
const ESCAPES: Record<string, string> = { b: "\b", f: "\f", n: "\n", t: "\t", r: "\r", 0: "\0" };
/** A record or a call with no other inside it. */
const INNERMOST = new RegExp(String.raw`\{[^{}]*\}|(?:${CALLEE}|datetime\.\w{1,9})\([^()]*\)`, "g");
const NUMPY_WORD = /^(|True|False|None|nan|NaT|<NA>|-?inf|\.\.\.)$/;
const NUMPY_DECIMALS = 8;
const DEEPEST = 32;

const MALFORMED = new BadCell('must be JSON, or a list such as ["a", "b"]');
export const ABRIDGED = new BadCell(
  'has "..." in place of some elements, as numpy prints a long array: call tolist() before saving',
);
const ZONED = new BadCell("has a Python datetime that is not in UTC: call isoformat() before saving");

const unquote = (quoted: string): string =>
  quoted
    .slice(1, -1)
    .replaceAll(/\\(?:x([\da-f]{2})|u([\da-f]{4})|U(000[\da-f]{5})|([\s\S]))/g, (_, x, u, long, other) =>
      other ? (ESCAPES[other] ?? other) : String.fromCodePoint(Number.parseInt(x ?? u ?? long, 16)),
    );

/** numpy puts only spaces between elements, but it quotes text. So `[1 2]` has two elements, and `[New York]` one. */
function isSpaced(text: string): boolean {
  if (!text.startsWith("[")) return false;
  let outside = text.replaceAll(new RegExp(QUOTED, "g"), " ");
  // What is inside a record or a call is printed by Python, with commas.
  for (let depth = 0, before = ""; depth < DEEPEST && outside !== before; depth++)
    [before, outside] = [outside, outside.replaceAll(INNERMOST, " ")];
  return outside.split(/[\s[\]]+/).every((word) => PLAIN_NUMBER.test(word) || NUMPY_WORD.test(word));
}

/** numpy rounds a float to eight decimals and drops the zeros, so 1000000001 prints as 1.e+09. With them it shows as rounded. */
const withAllDecimals = (word: string): string =>
  word.replace(/(?<=^-?\d\.)\d*(?=e\+)/, (decimals) => decimals.padEnd(NUMPY_DECIMALS, "0"));

/** From the arguments of Python's `datetime`, which end where the rest is zero. */
function spellTime([, numbers = "", utc]: RegExpExecArray): string {
  const [year, ...parts] = numbers.split(", ");
  const [month, day, hour, minute, second = "00", micros] = parts.map((part) => part.padStart(2, "0"));
  const clock = hour ? ` ${hour}:${minute}:${second}${micros ? `.${micros.padStart(6, "0")}` : ""}` : "";
  return `${year}-${month}-${day}${clock}${utc ? "Z" : ""}`;
}

/** A word outside quotes as the number or flag that it spells, if it does. */
export function typedWord(word: string): unknown {
  if (/^(true|false)$/i.test(word)) return word.length === 4;
  return PLAIN_NUMBER.test(word) && !mustStayText(word) ? Number(word) : word;
}

/** `readWord` gives the value of a word outside quotes. */
export function parseLiteral(text: string, readWord: (word: string) => unknown): unknown {
  const hasArrays = text.includes("array([");
  let at = 0;
  let fault: BadCell | undefined;

  function take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (match) at = pattern.lastIndex;
    return match;
  }

  function itemsUpTo<Item>(closer: string, readItem: () => Item): Item[] {
    const items: Item[] = [];
    for (take(SPACE); text[at] !== closer && !fault; take(SPACE)) {
      items.push(readItem());
      const gap = take(SPACE)?.[0];
      if (text[at] === ",") at++;
      else if (at >= text.length || (text[at] !== closer && !gap)) fault ??= MALFORMED;
    }
    at++;
    return items;
  }

  function readMember(depth: number): [string, unknown] {
    const [, quoted, number, word = ""] = take(KEY) ?? [];
    if (!quoted && !number && !word) fault ??= MALFORMED;
    take(SPACE);
    return [quoted ? unquote(quoted) : (number ?? word), readValue("}", depth, false)];
  }

  function readValue(closer: string, depth: number, spaced: boolean): unknown {
    if (depth > DEEPEST) fault ??= new BadCell(`is nested beyond the limit of ${DEEPEST} levels`);
    if (fault) return undefined;
    const listUpTo = (end: string): unknown[] => itemsUpTo(end, () => readValue(end, depth + 1, spaced && end === "]"));
    const opener = text[at];
    if (opener === "[" || opener === "{" || (opener === "(" && depth === 0)) {
      KEY.lastIndex = ++at;
      if (opener === "{" && KEY.test(text)) return Object.fromEntries(itemsUpTo("}", () => readMember(depth + 1)));
      return listUpTo(opener === "[" ? "]" : opener === "{" ? "}" : ")");
    }
    const quoted = take(STRING)?.[0];
    if (quoted) return unquote(quoted);
    if (take(TUPLE)) return listUpTo(")");
    if (take(CALL)) return listUpTo(")")[0];
    const time = take(DATETIME);
    if (time) return spellTime(time);
    if (text.startsWith("datetime.datetime(", at)) fault = ZONED;
    const flag = take(NUMPY_FLAG)?.[1];
    if (flag) return readWord(flag);
    if (depth === 0 || opener === "'" || opener === '"') fault = MALFORMED;
    const word = take(spaced ? WORD : (BARE[closer] ?? WORD))?.[0].trim() ?? "";
    if (word === "..." && closer === "]") fault = ABRIDGED;
    return word === "None" || word === "undefined" || isMissingText(word)
      ? null
      : readWord(spaced || hasArrays ? withAllDecimals(word) : word);
  }

  const value = readValue("", 0, isSpaced(text));
  return fault ?? (at === text.length ? value : MALFORMED);
}
