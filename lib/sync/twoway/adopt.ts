/** Recognises the hub's rows among those that a branch with mapped ids had before the link. */

import { collect } from "../../model/chunks.ts";
import type { Row, Value } from "../../model/values.ts";
import { keep, keptRow } from "../apply/copies.ts";
import type { ApplySession } from "../apply/session.ts";
import { branchId, idText, isUnsent } from "../protocol/ids.ts";
import type { Match } from "../replica/id-map.ts";
import { namesOf } from "../schema/linked-table.ts";
import type { TargetTable } from "../schema/target-table.ts";
import { comparer } from "./bases.ts";

const LOOKALIKE =
  "The branch had a row with this id and mostly the same values, but nothing shows that the two are one row, so both were kept. If they are one, delete either; this is what the branch had.";

/**
 * Rows with the same id are one row if they share a unique value, or all their values. Where at least half of the shared
 * ids have equal rows, the table is a copy of the hub's, and every id below the highest of those was given before the
 * copy was made. Any other two rows stay two, and a person is told of those that look alike.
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
        sharesUnique,
        alike: shared.length * 2 > filled.length,
        local: locals[n],
      };
    });

    const equal = pairs.filter((pair) => pair.equal);
    const isCopy = equal.length * 2 >= pairs.length;
    const [highest = 0n] = equal.map(({ id }) => id).sort((a, b) => Number(b - a));
    const isOne = (pair: (typeof pairs)[number]): boolean =>
      pair.equal || pair.sharesUnique || (isCopy && pair.id < highest);
    const lookalikes = pairs.filter(
      (pair) => pair.alike && !isOne(pair) && isUnsent(pair.local?.[columns.indexOf(idName)] ?? null),
    );
    await keep(
      session,
      lookalikes.map(({ position, local }) => {
        const id = ids[position] ?? null;
        return keptRow(session, table, "conflict", LOOKALIKE, [id], columns, local?.with(columns.indexOf(idName), id));
      }),
    );
    session.ledger.conflicts += lookalikes.length;
    const matched = new Set(pairs.filter(isOne).map(({ position }) => position));
    return ids.map((id, i) => (matched.has(i) ? id : undefined));
  };
}
