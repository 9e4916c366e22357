/** Notices when a migration may have put a column that the link leaves out under the name of one that it shares. */
import type { TableRule } from "../../model/link.ts";
import { findColumn, type Table } from "../../model/schema.ts";
import { digest } from "../protocol/digest.ts";

export const omitsColumns = ({ columns = {} }: TableRule): boolean => Object.values(columns).includes(false);

/** Digests, since a definition leaves the source and the names of omitted columns do not. */
export const columnOrderOf = ({ columns }: Table): string[] => columns.map(({ name }) => digest(name.toLowerCase()));

/**
 * Both tables are without their omitted columns. Where ids do not show each shared column to be the one that it was,
 * every other column must still be there, on the same side of each shared one.
 */
export function mayShareOmitted(before: Table, now: Table): boolean {
  const { columnOrder: was = [] } = before;
  const { columnOrder: is = [] } = now;
  if (before.columns.every(({ name, id }) => id !== undefined && (findColumn(now, name)?.id ?? id) === id))
    return false;
  const shared = columnOrderOf(before);
  const hasCrossed = (omitted: string, other: string): boolean =>
    is.includes(other) && was.indexOf(other) < was.indexOf(omitted) !== is.indexOf(other) < is.indexOf(omitted);
  return was
    .filter((column) => !shared.includes(column))
    .some((omitted) => !is.includes(omitted) || shared.some((other) => hasCrossed(omitted, other)));
}
