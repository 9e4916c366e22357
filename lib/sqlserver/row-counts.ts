/** Counts tables' rows only as far as it takes to rule out a TRUNCATE. */
import { slices } from "../model/chunks.ts";
import type { Tracked } from "../model/database.ts";
import type { Later } from "./deferred.ts";
import { dialect } from "./dialect.ts";
import { varying } from "./parameters.ts";
import type { SqlServerSession } from "./session.ts";

/** Up to this many tables are each counted this far at once, which spares a few inserts a round trip. */
const FEW = 16;

/** A statement is compiled again when any of its tables changes much, so none has them all. */
const TABLES_PER_STATEMENT = 50;

const nameOf = ({ projection }: Tracked): string => dialect.table(projection.table.name);

/** For each table, its rows up to its limit. */
export type RowCounts = (limits: readonly number[]) => Promise<number[]>;

/** Asks before the limits are known. The result asks again only about the tables for which that was too little. */
export async function askRowCounts(session: SqlServerSession, tables: readonly Tracked[]): Promise<RowCounts> {
  const reach = tables.length > FEW ? 1 : FEW;
  const first = await (reach === 1 ? askOccupied(session, tables) : askCounts(session, tables, () => reach));
  return async (limits) => {
    const found = await first();
    const longer = [...tables.keys()].filter((i) => found[i] === reach && (limits[i] ?? 0) > reach);
    const again = longer.map((i) => tables[i] as Tracked);
    const more = await (await askCounts(session, again, (n) => limits[longer[n] as number] ?? 0))();
    for (const [n, i] of longer.entries()) found[i] = more[n] ?? 0;
    return found.map((rows, i) => Math.min(rows, limits[i] ?? 0));
  };
}

async function askCounts(
  session: SqlServerSession,
  tables: readonly Tracked[],
  limitAt: (position: number) => number,
): Promise<Later<number[]>> {
  const counts = tables.map(
    (table, i) =>
      `SELECT COUNT_BIG(*) FROM (SELECT TOP (${varying(limitAt(i))}) 1 AS one FROM ${nameOf(table)}) AS found`,
  );
  const answer = await session.askEach(counts);
  return async () => (await answer()).map((rows) => Number(rows[0]?.[0] ?? 0));
}

/** 1 for a table that has rows, and 0 for an empty one. */
async function askOccupied(session: SqlServerSession, tables: readonly Tracked[]): Promise<Later<number[]>> {
  const probes = tables.map((table, i) => `SELECT ${i} WHERE NOT EXISTS (SELECT * FROM ${nameOf(table)})`);
  const answer = await session.askEach(
    [...slices(probes, TABLES_PER_STATEMENT)].map((some) => some.join(" UNION ALL ")),
  );
  return async () => {
    const empty = new Set((await answer()).flat(2).map(Number));
    return tables.map((_, i) => Number(!empty.has(i)));
  };
}
