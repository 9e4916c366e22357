/** The rows of `rowferry.kept`, and how they are read. Only set-aside.ts writes them, since it keeps their counts. */
import { collect, mapChunks } from "../../model/chunks.ts";
import type { Chunks, Database, Reader } from "../../model/database.ts";
import { KEPT, storedTime } from "../../model/own-tables.ts";
import { identical, type Key, keyText, type Row, type Value } from "../../model/values.ts";
import { having, ownProjection, type Writer } from "./own-tables.ts";
import { scanInPages } from "./paging.ts";

/** A `conflict` is open until someone has `restored` or `dismissed` its loser. */
export type Reason = "parked" | "held" | "removed" | "conflict" | "restored" | "dismissed";

export type Values = Readonly<Record<string, Value>>;

/** What a conflict's loser was up against. A row is null where there was none. Format 1 recorded none of this. */
export interface Contest {
  /** The database whose change lost. */
  readonly site: string;
  readonly base: Values | null;
  readonly winner: Values | null;
  /** The columns in dispute, where it was not the whole row. */
  readonly columns?: readonly string[];
  /** The loser's changes to additive columns were added all the same. */
  readonly counted?: boolean;
  /** The branch's batch, within which a provisional id means one row. */
  readonly batch?: string;
  /** Each column of the loser that holds a provisional id, with the table that numbers it. */
  readonly references?: readonly (readonly [column: string, table: string])[];
  /** For a delete or a cleared reference: the names by which children refer to the row, and those of its parents. */
  readonly family?: { readonly names: readonly string[]; readonly parents: readonly string[] };
}

export interface KeptRow {
  readonly id: string;
  readonly table: string;
  readonly key: Key;
  readonly reason: Reason;
  /** By column; null for a delete. */
  readonly values: Values | null;
  readonly contest?: Contest;
  readonly detail: string;
  readonly at?: string;
}

const emptyRecords = new WeakMap<readonly string[], Values>();

/** Copying an empty record is several times as fast as making one, and is as safe for a column named `__proto__`. */
export function byColumn(names: readonly string[], row: Row): Record<string, Value> {
  if (!emptyRecords.has(names)) emptyRecords.set(names, Object.fromEntries(names.map((name) => [name, null])));
  const values = { ...emptyRecords.get(names) };
  for (let i = 0; i < names.length; i++) values[names[i] as string] = row[i] ?? null;
  return values;
}

/** The reverse of `byColumn`. Undefined unless the values are of exactly these columns, in this order. */
export const rowOf = (names: readonly string[], values?: Values | null): Row | undefined =>
  values && identical(Object.keys(values), names) ? Object.values(values) : undefined;

/** A link's rows, oldest first. */
export function keptRows(
  database: Database,
  reader: Reader,
  link: string,
  only: { table?: string; key?: string; reason?: Reason },
): Chunks<KeptRow> {
  const where = having({ link, table_name: only.table, row_key: only.key, reason: only.reason });
  return mapChunks(scanInPages(reader, ownProjection(database, KEPT, ["kept_at", "id"], where)), parse);
}

/** Those of these ids that are there. */
export async function findKept(
  { database, transaction }: Writer,
  ids: readonly string[],
): Promise<Map<string, KeptRow>> {
  const keys = [...new Set(ids)].map((id) => [id]);
  const found = await collect(transaction.lookup(ownProjection(database, KEPT), keys));
  return new Map(found.map(([, row]) => [String(row[0]), parse(row)]));
}

/** Without `now`, the row keeps its time. */
export function storedRow(link: string, row: KeptRow, now?: number): Row {
  const { id, table, key, reason, values, contest, detail, at = null } = row;
  const json = JSON.stringify({ key, values, contest });
  return [id, link, table, keyText(key), reason, json, detail, now === undefined ? at : storedTime(now)];
}

function parse([id, , table, , reason, json, detail, at]: Row): KeptRow {
  const { key, values, contest } = JSON.parse(String(json)) as Pick<KeptRow, "key" | "values" | "contest">;
  return {
    id: String(id),
    table: String(table),
    key,
    reason: reason as Reason,
    values,
    contest,
    detail: String(detail),
    at: String(at),
  };
}

export const isoTime = (stored: unknown): string => new Date(`${String(stored).replace(" ", "T")}Z`).toISOString();
