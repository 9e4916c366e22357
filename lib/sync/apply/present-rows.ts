/** Reads a target's rows as the source would name them. */
import { collect } from "../../model/chunks.ts";
import type { Chunks, LookupOptions } from "../../model/database.ts";
import type { Key, Row } from "../../model/values.ts";
import { pick, sizeOf } from "../../model/values.ts";
import { namesOf } from "../schema/linked-table.ts";
import type { TargetTable } from "../schema/target-table.ts";
import type { ApplySession } from "./session.ts";

/**
 * Each key's position with the target's row, in the source's columns and ids, a few at a time. With
 * `bounded`, a value that is too large is not read.
 */
export async function* presentRows(
  { ids, transaction }: Pick<ApplySession, "ids" | "transaction">,
  table: TargetTable,
  keys: readonly Key[],
  { bounded, ...options }: LookupOptions & { readonly bounded?: boolean } = {},
): Chunks<[number, Row | undefined]> {
  const names = namesOf(table.linked.columns);
  const { projection, positions } = table.project(names);
  const places = names.map((_, i) => positions.indexOf(i));
  for (let start = 0; start < keys.length; ) {
    const some = await ids.toTarget(table, table.keyNames, keys.slice(start, start + table.pageSize.rows));
    const known = [...some.keys()].filter((i) => some[i]);
    const found = await collect(
      transaction.lookup(
        bounded ? { ...projection, rowBytes: table.rowBytes } : projection,
        known.map((i) => some[i] ?? []),
        options,
      ),
    );
    const rows = await ids.toSource(
      table,
      names,
      found.map(([, row]) => pick(row, places)),
      true,
    );
    const byPosition = new Map(found.map(([i], n) => [known[i], rows[n]]));
    yield some.map((_, i) => [start + i, byPosition.get(i)]);
    table.pageSize.learn(
      some.length,
      found.reduce((bytes, [, row]) => bytes + sizeOf(row), some.length),
    );
    start += some.length;
  }
}
