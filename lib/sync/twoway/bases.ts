/** Compares a branch's rows with their bases. A base is what the branch last agreed with the hub about a row. */
import { canonical, type Form } from "../../model/canonical.ts";
import type { Column } from "../../model/schema.ts";
import { identical, type Row, type Value } from "../../model/values.ts";
import { isWidenedAlike } from "../../model/widening.ts";
import type { ApplySession } from "../apply/session.ts";
import type { Context } from "../journal/context.ts";
import { type Base, basesOf } from "../replica/bases.ts";
import { rowOf, type Values } from "../replica/kept.ts";
import type { SourceKey, TargetKey } from "../replica/keys.ts";
import { presentRows } from "../replica/table.ts";
import { formOf } from "../schema/linked-table.ts";
import type { TargetTable } from "../schema/target-table.ts";
import type { Edit } from "./edits.ts";
import { abridged } from "./large-values.ts";

/** Whether two values of the column at `position` are equal, though the engines may write them differently. */
export type Same = (position: number, a?: Value, b?: Value) => boolean;

export function comparer({ link }: Context, table: TargetTable): Same {
  const typed = !table.linked.atHub && link.to.engine.enforcesTypes;
  const forms = table.linked.columns.map(
    (column): Form => (typed && table.column(column.name)?.type.kind) || formOf(link, column),
  );
  // A base outlasts a change of its column's type. Where types are not enforced, the row keeps its old spelling too.
  const { engine } = table.linked.atHub ? link.from : link.to;
  const types = engine.enforcesTypes ? table.linked.columns.map(({ name }) => table.column(name)?.type) : [];
  return (position, a = null, b = null) => {
    const [form = "any", type] = [forms[position], types[position]];
    if (a === b || identical(canonical(form, a), canonical(form, b))) return true;
    return type !== undefined && isWidenedAlike(type, a, b);
  };
}

export const hasComputedDefault = (column?: Column): boolean =>
  column?.hasDefault === true && column.defaultValue === undefined;

/** Whether a value is what adding its column would have put into the rows that were there. */
export function isBackfilled(same: Same, position: number, column: Column | undefined, value: Value = null): boolean {
  return value === null || hasComputedDefault(column) || same(position, value, column?.defaultValue);
}

/** A base in the link's present columns. */
export interface Agreed {
  readonly row: Row;
  /** The positions of the columns that have joined the link since the base was stored. */
  readonly unknown: readonly number[];
  readonly former?: Values;
}

export function agreedOf({ linked, columnNames }: TargetTable, base: Base | undefined): Agreed | undefined {
  if (!base?.values) return undefined;
  const asStored = rowOf(columnNames, base.values);
  if (asStored) return { row: abridged(linked, asStored), unknown: [], former: base.former };

  const { columns } = linked;
  const cells = new Map(Object.entries(base.values));
  const renamed = columns.map(({ name, formerNames }) =>
    cells.has(name) ? undefined : formerNames?.find((old) => cells.has(old)),
  );
  const take = (name: string | undefined): Value | undefined => {
    const value = cells.get(name ?? "");
    cells.delete(name ?? "");
    return value;
  };
  // Renamed columns take their values first, since a new column may have been given the old name of a renamed one.
  const row = renamed.map(take).map((value, i) => (value === undefined ? take(columns[i]?.name) : value));
  const unknown = [...row.keys()].filter((i) => row[i] === undefined);
  const left = [...Object.entries(base.former ?? {}), ...cells];
  return {
    row: abridged(
      linked,
      row.map((value) => value ?? null),
    ),
    unknown,
    former: left.length > 0 ? Object.fromEntries(left) : undefined,
  };
}

/** The base's row, in which a new column counts as edited only if someone has filled it. */
export function baseRow(
  table: TargetTable,
  same: Same,
  { row, unknown, former = {} }: Agreed,
  local: Row | undefined,
): Row {
  if (unknown.length === 0) return row;
  return table.linked.columns.map(({ name }, i) => {
    if (!unknown.includes(i)) return row[i] ?? null;
    const [column, value = null] = [table.column(name), local?.[i]];
    const unedited =
      isBackfilled(same, i, column, value) || (Object.hasOwn(former, name) && same(i, value, former[name]));
    return unedited ? value : (column?.defaultValue ?? null);
  });
}

/**
 * Resets to its default each new column that still holds the value of a former column of the same name. Otherwise an
 * edit that brings back a row which the hub has deleted would write that old value into the new column.
 */
export function withoutFormerValues(table: TargetTable, same: Same, agreed: Agreed | undefined, row: Row): Row {
  const { unknown = [], former = {} } = agreed ?? {};
  if (unknown.length === 0) return row;
  return table.linked.columns.map(({ name }, i) => {
    const isFormer = unknown.includes(i) && Object.hasOwn(former, name) && same(i, row[i], former[name]);
    return (isFormer ? table.column(name)?.defaultValue : row[i]) ?? null;
  });
}

/** `Base.misplaced` under the present names. It is stored under those of the base's values, which a plain rename leaves. */
export function misplacedOf(table: TargetTable, base: Base | undefined): Values | undefined {
  if (!base?.misplaced) return undefined;
  const waiting = new Map(Object.entries(base.misplaced));
  const names = Object.keys(base.values ?? base.before ?? {}).map((name) => [name, name]);
  const stored = agreedOf(table, { key: base.key, values: Object.fromEntries(names) })?.row ?? [];
  const cells = table.columnNames.flatMap((name, i): [string, Value][] => {
    // An edit that was taken back has its older values again, while `misplaced` has the names of the time it was sent.
    const found = [stored[i], stored.includes(name) ? null : name].find((one) => one && waiting.has(`${one}`));
    return found ? [[name, waiting.get(`${found}`) ?? null]] : [];
  });
  return Object.fromEntries(cells);
}

/**
 * Gives each column in `Base.misplaced` its agreed value, in the base and, unless someone has edited it, in the row.
 * Otherwise an edit that brings back a row which the hub has deleted would write one column's value into another.
 */
export function withAgreedValues(table: TargetTable, edit: Edit, misplaced: Values | undefined): Edit {
  const { base, row } = edit;
  if (!misplaced || !base) return edit;
  const agreed = table.columnNames.map(
    (name, i) => (Object.hasOwn(misplaced, name) ? misplaced[name] : base[i]) ?? null,
  );
  const isUnedited = (value: Value, i: number): boolean => identical(value, base[i] ?? null);
  return { ...edit, base: agreed, row: row?.map((value, i) => (isUnedited(value, i) ? (agreed[i] ?? null) : value)) };
}

/** A row at the branch with its base, both in the hub's ids. */
export interface Standing {
  readonly position: number;
  /** The row's key in the branch's ids. Absent if the branch has never had the row's id. */
  readonly here?: TargetKey;
  readonly stored?: Base;
  readonly agreed?: Agreed;
  readonly base?: Row;
  /** The branch's row with digests for its large values, as in the base. `whole` has the values themselves. */
  readonly local?: Row;
  readonly whole?: Row;
  readonly inFlight: boolean;
}

/** Reads and locks the branch's side of each key, a bounded number at a time. */
export async function* standings(
  session: ApplySession,
  table: TargetTable,
  keys: readonly SourceKey[],
): AsyncIterable<Standing[]> {
  const columns = table.columnNames;
  const same = comparer(session.context, table);
  const flying = session.ledger.branch?.inFlight?.number;
  for await (const found of presentRows(session, table, keys, { lock: true, bounded: true })) {
    const here = await session.ids.toTargetKeys(
      table,
      found.map(([position]) => keys[position] ?? []),
    );
    const stored = await basesOf(session, table).get(here);
    const agreed = stored.map((base) => agreedOf(table, base));
    const rows = await session.ids.toSource(
      table,
      columns,
      agreed.map((base) => base?.row ?? []),
      true,
    );
    const locals = found.map(([, row]) => row && abridged(table.linked, row));
    yield found.map(([position, whole], i) => ({
      position,
      here: here[i],
      stored: stored[i],
      agreed: agreed[i],
      base: agreed[i] && baseRow(table, same, { ...agreed[i], row: rows[i] ?? [] }, locals[i]),
      local: locals[i],
      whole,
      inFlight: flying !== undefined && stored[i]?.sent === flying,
    }));
  }
}

export function isEdited(same: Same, { base, local }: Pick<Standing, "base" | "local">): boolean {
  return base && local ? local.some((value, i) => !same(i, value, base[i])) : base !== local;
}
