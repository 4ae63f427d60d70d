import { expect, test } from "vitest";
import { workInOrder } from "../../../../lib/tabular/chunks.ts";
import { openDelimited } from "../../../../lib/tabular/delimited.ts";
import { parseChunk } from "../../../../lib/tabular/parse.ts";

const LAYOUT = {
  name: "log.csv",
  needed: ["n"],
  hasHeader: true,
  delimiters: [","],
  quotes: true,
  rowLimit: 1000,
  chunkSize: 991,
};
const ROWS = 9000;
const TEXT = `n,note\r\n${Array.from({ length: ROWS }, (_, n) => `${n},"a ""b""\r\nç"\r\n`).join("")}`;

async function read(text) {
  async function* chunks() {
    // An odd size, so that the cuts fall inside quotes and line breaks too.
    for (let first = 0; first < text.length; first += 997) yield text.slice(first, first + 997);
  }
  const table = await openDelimited(chunks(), LAYOUT);
  async function* tasks() {
    for await (const chunk of table.chunks) yield { chunk };
  }
  const rows = [];
  for await (const [, parsed] of workInOrder(tasks(), async ({ chunk }) => parseChunk(chunk, table.layout), 4))
    rows.push(...parsed.rows);
  return rows;
}

test("a file of many chunks gives each row once, in order and with its line", async () => {
  expect(await read(`${TEXT}last,no break`)).toEqual([
    ...Array.from({ length: ROWS }, (_, n) => ({ line: 2 + 2 * n, cells: [String(n), 'a "b"\r\nç'] })),
    { line: 2 + 2 * ROWS, cells: ["last", "no break"] },
  ]);
});

test("an open quote or a row over the limit is refused with its line, however much came before", async () => {
  const place = `log.csv:${2 + 2 * ROWS}: the row`;
  await expect(read(`${TEXT}1,"open\n`)).rejects.toThrow(`${place} opens a quote`);
  await expect(read(`${TEXT}1,${"x".repeat(1001)}\n${TEXT}`)).rejects.toThrow(`${place} is over the limit of 1000`);
});
