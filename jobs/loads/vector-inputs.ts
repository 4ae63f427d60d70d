import { anyOf, identifier, list, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { fieldText } from "../../lib/events/where-sql.ts";
import { fieldOf, isAttribute, type Source } from "../../lib/features/definition.ts";
import type { Vector } from "../../lib/features/managed-sources.ts";
import { historyOf } from "../../lib/features/offline/history.ts";
import { stageLookup } from "../../lib/features/offline/lookup.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import { betweenHours, eventsOf } from "../../lib/store/read-view.ts";
import { SLICE_ROWS, shardsBy } from "../../lib/store/slices.ts";
import { DAY } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { stageOnDisk } from "./switch.ts";

export interface Input {
  name: string;
  source: Source;
}

export const inputsOf = ({ entity, settings, activity }: Vector): Input[] => [
  ...settings.attributes.map((attribute) => ({ name: attribute, source: { entity, attribute } })),
  ...activity,
];

const column = (index: number, part: "json" | "dated"): Sql => identifier(`input_${index}_${part}`);

/** An expression on the columns of the lookups: the JSON that is sent to the endpoint for an entity. */
function requestOf(inputs: Input[], hasHistory: Sql): Sql {
  const members = (wanted: boolean): Sql => {
    const pairs = [...inputs.entries()]
      .filter(([, { source }]) => isAttribute(source) === wanted)
      .map(
        ([index, { name }]) =>
          sql`concat(${`${JSON.stringify(name)}:`}, ifNull(nullIf(${column(index, "json")}, ''), 'null'))`,
      );
    return sql`arrayStringConcat(CAST(${pairs}, 'Array(String)'), ',')`;
  };
  return sql`concat('{"key":', toJSONString(key), ',"attributes":{', ${members(true)}, '},"activity":{', ${members(false)},
    '},"has_history":', if(${hasHistory}, 'true', 'false'), '}')`;
}

/** A table with each entity that has an input at `moment`: its `key`, its `request`, and a `hash` that changes with that. */
export async function stageInputs(reader: Reader, vector: Vector, moment: number, keys: Sql): Promise<Relation> {
  const { db } = reader;
  const inputs = inputsOf(vector);
  const seen = await stageOnDisk(db, "seen", sql`SELECT '' AS key LIMIT 0`);
  for (const { source } of inputs) {
    await db.withScope(async () => {
      const rows = await (await historyOf(reader, source)).between(moment, moment, keys);
      await db.run(sql`INSERT INTO ${seen} SELECT key FROM ${rows} WHERE key != '' GROUP BY key`);
    });
  }
  const isKnown = (wanted: boolean): Sql =>
    anyOf(
      inputs.flatMap(({ source }, index) =>
        isAttribute(source) === wanted ? sql`${column(index, "dated")} > 0 AND ${column(index, "json")} != 'null'` : [],
      ),
    );
  // The hash decides when a vector is computed again. A decayed value changes all the time, so its last event's time is
  // hashed.
  const hashed = inputs.map(({ source }, index) =>
    column(index, !isAttribute(source) && source.half_life ? "dated" : "json"),
  );
  const names = JSON.stringify([vector.settings.dimensions, inputs.map(({ name }) => name)]);

  const staged = await stageOnDisk(db, "inputs", sql`SELECT '' AS key, '' AS request, '' AS hash LIMIT 0`);
  const { total } = await db.one<{ total: number }>(sql`SELECT uniq(key) AS total FROM ${seen}`);
  for (const shard of shardsBy(sql`key`, Math.ceil(total / SLICE_ROWS))) {
    await db.withScope(async () => {
      const wanted = await db.stage(
        "entities",
        sql`SELECT DISTINCT key, toInt64(${moment}) AS moment FROM ${seen} WHERE ${shard}`,
      );
      let rows = wanted;
      for (const [index, { source }] of inputs.entries())
        rows = (await stageLookup(reader, source, wanted, `input_${index}`))(
          rows,
          sql`key`,
          sql`moment`,
          `input_${index}`,
        );
      await db.run(sql`
      INSERT INTO ${staged} SELECT key, ${requestOf(inputs, isKnown(false))}, hex(sipHash64(${names}, ${list(hashed)}))
      FROM ${rows} WHERE ${isKnown(true)} OR ${isKnown(false)}`);
    });
  }
  return staged;
}

/** How often each `key` was `shown` in the last day. */
export function trafficOf({ view }: Reader, { feature }: Vector, now: number): Relation {
  const key = fieldText("impression", fieldOf(feature.key[0] ?? ""));
  return relation`
    SELECT shown_key AS key, shown FROM (
      SELECT ${key} AS shown_key, count() AS shown FROM ${eventsOf(view, "impression", betweenHours(hourOf(now - DAY), hourOf(now)))}
      GROUP BY shown_key)`;
}
