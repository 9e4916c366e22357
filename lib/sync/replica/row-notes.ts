/** Notes of which a table has one for each row. Keys that the source holds equal share one. */
import { mapChunks } from "../../model/chunks.ts";
import type { Chunks } from "../../model/database.ts";
import type { Key } from "../../model/values.ts";
import type { TargetTable } from "../schema/target-table.ts";
import { MetadataStore } from "./metadata.ts";
import type { LinkReader, Replica } from "./table.ts";

type Kind = "calls" | "tallies";

export type LinkWriter = Pick<Replica, "context" | "database" | "transaction">;

export interface RowNoteReader<T extends { readonly key: Key }> {
  /** By position. An undefined key has none. */
  get(keys: readonly (T["key"] | undefined)[]): Promise<(T | undefined)[]>;
  pages(): Chunks<T>;
}

export interface RowNotes<T extends { readonly key: Key }> extends RowNoteReader<T> {
  /** Each replaces the note of its key. */
  put(notes: readonly T[]): Promise<void>;
  remove(keys: readonly T["key"][]): Promise<void>;
}

export function readRowNotes<T extends { readonly key: Key }>(
  { context, database, reader }: LinkReader,
  kind: Kind,
  table: Pick<TargetTable, "id" | "identify">,
): RowNoteReader<T> {
  const store = new MetadataStore<T>(database, kind, context.link.id, table.id);
  const idOf = (key?: Key): string => (key ? table.identify(key) : "");
  return {
    get: (keys) => store.get(reader, keys.map(idOf)),
    pages: () => mapChunks(store.pages(reader), ([, note]) => note),
  };
}

export function rowNotes<T extends { readonly key: Key }>(
  { context, database, transaction }: LinkWriter,
  kind: Kind,
  table: TargetTable,
): RowNotes<T> {
  const store = new MetadataStore<T>(database, kind, context.link.id, table.id);
  const entryOf = (note: T): [string, T] => [table.identify(note.key), note];
  return {
    ...readRowNotes<T>({ context, database, reader: transaction }, kind, table),
    put: (notes) => store.put(transaction, notes.map(entryOf)),
    remove: (keys) => store.remove(transaction, keys.map(table.identify)),
  };
}
