/** Tells, without reading the catalog, whether it has changed. */
import type { Cell } from "./values.ts";

const sumOf = (...terms: string[]): string =>
  `SUM(CAST(CHECKSUM(HASHBYTES('SHA2_256', CONCAT(${terms.join(", N' ', ")}))) AS bigint))`;

/**
 * `modify_date` is documented to move with every ALTER. Whether it moves with `sp_rename` or DROP INDEX is not, so names
 * and indexes count by themselves. Its clock ticks every few milliseconds, so a second ALTER could leave a recent date as it is.
 */
export const SIGNATURE = `SELECT COUNT_BIG(CASE WHEN modify_date > DATEADD(millisecond, -100, GETDATE()) THEN 1 END),
  ${sumOf("object_id", "schema_id", "name", "CAST(modify_date AS datetime2(3))")},
  (SELECT ${sumOf("c.object_id", "c.column_id", "c.name")} FROM sys.columns AS c WITH (NOLOCK)),
  (SELECT ${sumOf("i.object_id", "i.index_id")} FROM sys.indexes AS i WITH (NOLOCK) WHERE i.is_unique = 1)
FROM sys.objects WITH (NOLOCK) WHERE is_ms_shipped = 0`;

/** Undefined while a change is so recent that the next might go unseen. */
export function signatureOf([row]: readonly Cell[][] = []): string | undefined {
  return row && Number(row[0]) === 0 ? row.join() : undefined;
}
