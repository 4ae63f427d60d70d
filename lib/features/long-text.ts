import { createHash } from "node:crypto";
import { type Sql, sql } from "../clickhouse/sql.ts";

// A member of `properties` can be as long as an event, and a join would copy it into every row that it matches.
// Features therefore hold only text of a bounded length.

/** Longer than any id, so that only free-form text is affected. */
const MAX_KEY_BYTES = 1024;
/** What `last` and `list` keep of a text. */
const MAX_VALUE_CHARACTERS = 1000;

/** For text that is only compared: a part of a key, or a member of a distinct count. A long one becomes its digest. */
export const shortKey = (text: string): string =>
  Buffer.byteLength(text) > MAX_KEY_BYTES ? createHash("sha256").update(text).digest("hex") : text;

/** `shortKey`, in SQL. */
export const shortKeySql = (text: Sql): Sql =>
  sql`if(length(${text}) > ${MAX_KEY_BYTES}, lower(hex(SHA256(${text}))), ${text})`;

export const shortValueSql = (text: Sql): Sql => sql`leftUTF8(${text}, ${MAX_VALUE_CHARACTERS})`;
