/** Hands out ids that no row of a table holds, from its identity or its `nextId` procedure. */
import { collect } from "../../model/chunks.ts";
import type { Transaction } from "../../model/database.ts";
import { Refused } from "../../model/errors.ts";
import { formatName } from "../../model/names.ts";
import type { Table } from "../../model/schema.ts";
import { integerValue, type Value } from "../../model/values.ts";
import type { TargetTable } from "../schema/target-table.ts";
import type { Ledger } from "./ledger.ts";

export async function drawIds(
  transaction: Transaction,
  ledger: Ledger,
  table: TargetTable,
  count: number,
): Promise<Value[]> {
  if (table.nextId) return fromProcedure(transaction, table.nextId, table, count);
  // The ids of this batch are not in the table yet, and those of deleted rows may be in the map still.
  const [free, issued] = [await transaction.nextIdentity(table.table), BigInt(ledger.issued[table.id] ?? 0)];
  const first = free > issued ? free : issued + 1n;
  ledger.issued[table.id] = String(first + BigInt(count - 1));
  return Array.from({ length: count }, (_, i) => integerValue(first + BigInt(i)));
}

/** A new row under an id that is taken would overwrite the row that holds it. */
async function fromProcedure(
  transaction: Transaction,
  procedure: Table,
  table: TargetTable,
  count: number,
): Promise<Value[]> {
  const ids = await transaction.drawIds(procedure, table.table.name, count);
  const keys = ids.map((id) => [id]);
  const taken = await collect(transaction.lookup({ ...table.keyProjection, where: undefined }, keys));
  if (taken.length === 0 && new Set(ids).size === count) return ids;
  throw new Refused({
    code: "procedure-unusable",
    table: table.id,
    cause: `${formatName(procedure.name)} handed out ${taken.length > 0 ? "an id that a row already has" : "one id twice"}.`,
    remedy: "Make each call give a new id, above the table's highest; then run `rowferry replay`.",
  });
}
