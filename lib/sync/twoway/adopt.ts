/** Recognises the hub's rows among those that a branch with mapped ids had before the link. */
import { collect } from "../../model/chunks.ts";
import type { Row, Value } from "../../model/values.ts";
import type { ApplySession } from "../apply/session.ts";
import { branchId, idText } from "../protocol/ids.ts";
import type { Match } from "../replica/id-map.ts";
import { namesOf } from "../schema/linked-table.ts";
import type { TargetTable } from "../schema/target-table.ts";
import { comparer } from "./bases.ts";

/**
 * Rows with the same id and values are one row. Where at least half of the shared ids are such, the table is a copy of
 * the hub's: so is then every id below the highest of them, and above it a row with the same unique or most other values.
 */
export function sameIds(session: ApplySession, table: TargetTable, sent: readonly string[]): Match {
  const columns = namesOf(table.linked.columns);
  const same = comparer(session.context, table);
  const idName = table.keyNames[0] ?? "";
  const compared = [...columns.keys()].filter((i) => columns[i] !== idName && sent.includes(columns[i] ?? ""));

  return async (rows) => {
    const cell = (row: Row, i: number): Value => row[sent.indexOf(columns[i] ?? "")] ?? null;
    const ids = rows.map((row) => row[sent.indexOf(idName)] ?? "");
    const found = await collect(
      session.transaction.lookup(
        table.project(columns).projection,
        ids.map((id) => [id]),
      ),
    );
    const locals = await session.ids.toSource(
      table,
      columns,
      found.map(([, row]) => row),
      true,
    );
    const pairs = found.map(([position], n) => {
      const row = rows[position] ?? [];
      // A row may refer to one of its own table that is about to be recognised.
      const local = (i: number, value = locals[n]?.[i] ?? null): Value =>
        value !== null && table.references.has(columns[i] ?? "") ? branchId(idText(value)) : value;
      const agreeing = compared.filter((i) => same(i, cell(row, i), local(i)));
      const [filled, shared] = [compared, agreeing].map((some) =>
        some.filter((i) => cell(row, i) !== null || local(i) !== null),
      ) as [number[], number[]];
      const sharesUnique = table.linked.source.uniques.some((index) =>
        index.columns.every((name) => shared.includes(columns.indexOf(name))),
      );
      return {
        position,
        id: BigInt(idText(ids[position] ?? "")),
        equal: agreeing.length === compared.length,
        alike: sharesUnique || shared.length * 2 > filled.length,
      };
    });

    const equal = pairs.filter((pair) => pair.equal);
    const isCopy = equal.length * 2 >= pairs.length;
    const [highest = 0n] = equal.map(({ id }) => id).sort((a, b) => Number(b - a));
    const matched = new Set(
      pairs
        .filter((pair) => pair.equal || (isCopy && (pair.id < highest || pair.alike)))
        .map(({ position }) => position),
    );
    return ids.map((id, i) => (matched.has(i) ? id : undefined));
  };
}
