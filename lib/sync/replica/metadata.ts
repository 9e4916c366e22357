/** rowferry's own notes in a user's database. */
import { mapChunks } from "../../model/chunks.ts";
import type {
  Chunks,
  Database,
  LookupOptions,
  Projection,
  Reader,
  Snapshot,
  Transaction,
} from "../../model/database.ts";
import { NOTES } from "../../model/own-tables.ts";
import type { Row } from "../../model/values.ts";
import { type Address, storedName } from "./collections.ts";
import { having, ownProjection } from "./own-tables.ts";
import { scanInPages } from "./paging.ts";

export type Entry<T> = readonly [id: string, value: T];

/** A map from short ids to JSON, kept in a database so that it commits and is restored with the rows it describes. */
export class MetadataStore<T> {
  readonly #name: string;
  readonly #projection: Projection;

  /** Only a kind that `COLLECTIONS` declares can be opened, so every note says how it ends. */
  constructor(database: Database, ...address: Address) {
    this.#name = storedName(...address);
    this.#projection = ownProjection(database, NOTES);
  }

  async get(reader: Reader, ids: readonly string[], options?: LookupOptions): Promise<(T | undefined)[]> {
    const values = new Array<T | undefined>(ids.length).fill(undefined);
    const bodies = { ...this.#projection, columns: this.#projection.columns.slice(2) };
    for await (const found of reader.lookup(
      bodies,
      ids.map((id) => [this.#name, id]),
      options,
    )) {
      for (const [i, [body]] of found) values[i] = JSON.parse(String(body)) as T;
    }
    return values;
  }

  async one(reader: Reader, id: string): Promise<T | undefined> {
    return (await this.get(reader, [id]))[0];
  }

  put(transaction: Transaction, entries: readonly Entry<T>[]): Promise<void> {
    return transaction.upsert(
      this.#projection,
      [...new Map(entries)].map((entry) => this.#row(entry)),
    );
  }

  /** As `put`, for entries that this transaction has found, which spares the search for missing ones. */
  replace(transaction: Transaction, entries: readonly Entry<T>[]): Promise<void> {
    return transaction.update(
      { ...this.#projection, columns: this.#projection.columns.slice(2) },
      [...new Map(entries)].map((entry) => this.#row(entry)),
    );
  }

  /** As `put`, for a large entry: an upsert would hand it to the database once for each of its statements. */
  async putLarge(transaction: Transaction, entry: Entry<T>): Promise<void> {
    await this.remove(transaction, [entry[0]]);
    await transaction.insert(this.#projection, [this.#row(entry)]);
  }

  writeRestoreMarker(snapshot: Snapshot, entry: Entry<T>): Promise<void> {
    return snapshot.writeRestoreMarker(this.#projection, this.#row(entry));
  }

  remove(transaction: Transaction, ids: readonly string[]): Promise<void> {
    return transaction.delete(
      this.#projection,
      ids.map((id) => [this.#name, id]),
    );
  }

  clear(transaction: Transaction): Promise<void> {
    return transaction.delete({ ...this.#projection, key: this.#projection.key.slice(0, 1) }, [[this.#name]]);
  }

  /** In order of id. */
  pages(reader: Reader, after?: string): Chunks<Entry<T>> {
    const projection = {
      ...this.#projection,
      key: this.#projection.key.slice(1),
      where: having({ shelf: this.#name }),
    };
    const range = after === undefined ? {} : { after: [after] };
    return mapChunks(scanInPages(reader, projection, undefined, range), ([, id, body]) => [
      String(id),
      JSON.parse(String(body)) as T,
    ]);
  }

  #row([id, value]: Entry<T>): Row {
    return [this.#name, id, JSON.stringify(value)];
  }
}
