/** Finds the keys that the source has only under another spelling. */
import { collect } from "../../model/chunks.ts";
import type { Snapshot } from "../../model/database.ts";
import type { Key } from "../../model/values.ts";
import type { SourceTable } from "../schema/source-table.ts";

/** Those of the keys that no row spells the same way. A target that tells spellings apart must lose these. */
export async function oldSpellings(
  snapshot: Snapshot,
  { projection }: SourceTable,
  keys: readonly Key[],
): Promise<Key[]> {
  if (!projection.key.some(({ type }) => type.collation)) return [];
  const found = await collect(snapshot.lookup({ ...projection, columns: [], exactKeys: true }, keys));
  const present = new Set(found.map(([position]) => position));
  return keys.filter((_, position) => !present.has(position));
}
