/** Stores the rows that were set aside: parked, held, removed, or the losers of conflicts. */
import { collect, mapChunks } from "../../model/chunks.ts";
import type { Chunks, Database, Projection, Reader, Transaction } from "../../model/database.ts";
import { KEPT, storedTime } from "../../model/own-tables.ts";
import { type Key, keyText, type Row, type Value } from "../../model/values.ts";
import { having, ownProjection } from "./own-tables.ts";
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
  /** The loser's changes to counters have counted all the same. */
  readonly counted?: boolean;
  /** The branch's batch, within which a provisional id means one row. */
  readonly batch?: string;
  /** Where the loser has such ids: each column that holds one, with the table that numbers it. */
  readonly references?: readonly (readonly [column: string, table: string])[];
  /** Of a delete, or of a reference that was cleared: the names that its children know it by, and those of its parents. */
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

export function byColumn(names: readonly string[], row: Row): Record<string, Value> {
  return Object.fromEntries(names.map((name, i) => [name, row[i] ?? null]));
}

/** The rows that one link has set aside in one database. */
export class Kept {
  readonly #database: Database;
  readonly #link: string;
  readonly #projection: Projection;

  constructor(database: Database, linkId: string) {
    this.#database = database;
    this.#link = linkId;
    this.#projection = ownProjection(database, KEPT);
  }

  /** Without `now`, rows that were read from here keep their time. */
  put(transaction: Transaction, rows: readonly KeptRow[], now?: number): Promise<void> {
    const stored = rows.map(({ id, table, key, reason, values, contest, detail, at = null }): Row => {
      const json = JSON.stringify({ key, values, contest });
      return [id, this.#link, table, keyText(key), reason, json, detail, now === undefined ? at : storedTime(now)];
    });
    return transaction.upsert(this.#projection, stored);
  }

  async get(reader: Reader, ids: readonly string[]): Promise<KeptRow[]> {
    return (
      await collect(
        reader.lookup(
          this.#projection,
          ids.map((id) => [id]),
        ),
      )
    ).map(([, row]) => parse(row));
  }

  remove(transaction: Transaction, ids: readonly string[]): Promise<void> {
    return transaction.delete(
      this.#projection,
      ids.map((id) => [id]),
    );
  }

  /** Oldest first. */
  pages(reader: Reader, only: { table?: string; key?: string; reason?: Reason }): Chunks<KeptRow> {
    const where = having({ link: this.#link, table_name: only.table, row_key: only.key, reason: only.reason });
    return mapChunks(scanInPages(reader, ownProjection(this.#database, KEPT, ["kept_at", "id"], where)), parse);
  }

  /** Takes over the rows of a link that this one replaces. */
  inherit(transaction: Transaction, linkId: string): Promise<void> {
    const byLink = ownProjection(this.#database, KEPT, ["link"]);
    return transaction.update({ ...byLink, columns: byLink.key }, [[linkId, this.#link]]);
  }

  async count(reader: Reader, reason: Reason): Promise<number> {
    const projection = ownProjection(this.#database, KEPT, KEPT.key, having({ link: this.#link, reason }));
    let count = 0;
    for await (const page of scanInPages(reader, { ...projection, columns: projection.key })) count += page.length;
    return count;
  }

  /** A parked or held row stays until it has been applied or replaced, and a conflict until it is resolved. */
  prune(transaction: Transaction, before: number): Promise<void> {
    const where = {
      sql: "reason <> 'parked' AND reason <> 'held' AND reason <> 'conflict' AND kept_at < @before",
      parameters: { before: storedTime(before) },
    };
    return transaction.delete(ownProjection(this.#database, KEPT, ["link"], where), [[this.#link]]);
  }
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
