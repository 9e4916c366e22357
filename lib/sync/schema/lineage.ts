/** Says which column of an earlier table a present one is. Only an id or a mark shows that it had another name. */
import type { Column, Lineage, Table } from "../../model/schema.ts";

type Tagged = Lineage["columns"][number];

/** Whether the two tables' ids and marks mean the same columns, which they do not once a table has been rebuilt. */
export const isSameTable = (before: Lineage, now: Lineage): boolean => before.id !== undefined && before.id === now.id;

/** What `before` had for this column of `now`. Undefined for a new column, even one with the name of an old one. */
export function originOf<C extends Tagged>(before: Lineage<C>, now: Lineage, column: Tagged): C | undefined {
  const named = (name: string): C | undefined => before.columns.find((old) => old.name === name);
  // A table that has been marked since has the names that it had then for its marks.
  if (!isSameTable(before, now)) return named(column.mark ?? column.name);
  const tagOf = ({ id, mark }: Tagged): number | string | undefined => id ?? mark;
  // A column that `setup` had yet to add has neither.
  return before.columns.find((old) =>
    tagOf(old) === undefined || tagOf(column) === undefined ? old.name === column.name : tagOf(old) === tagOf(column),
  );
}

/** The columns of `now` that have the name of another column of `before`. */
export function withReusedNames(before: Lineage, now: Table): Column[] {
  return now.columns.filter((column) => {
    const namesake = before.columns.find(({ name }) => name === column.name);
    return namesake !== undefined && namesake !== originOf(before, now, column);
  });
}

/** On SQL Server, where a column's id means nothing without its table's. On SQLite the marks suffice. */
export const idOfTable = ({ id, columns }: Lineage): number | undefined =>
  columns[0]?.id === undefined ? undefined : id;
