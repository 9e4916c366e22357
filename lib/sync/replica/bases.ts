/** Reads and writes a branch's bases. Keys that the hub holds equal share one. */
import type { TargetTable } from "../schema/target-table.ts";
import { type Base, BaseLayouts, type StoredBase } from "./base-layouts.ts";
import { type Entry, MetadataStore } from "./metadata.ts";
import type { LinkWriter, RowNoteReader, RowNotes } from "./row-notes.ts";
import type { LinkReader } from "./table.ts";

export type { Base };

/** Whether the row must go to the hub even if it is unedited, with the rows that feed its totals. */
export const awaitsAdoption = (base?: Base): true | undefined => (base?.sent === undefined ? base?.adopted : undefined);

export type BaseReader = RowNoteReader<Base>;

const storeOf = ({ context, database }: LinkReader, table: TargetTable): MetadataStore<StoredBase> =>
  new MetadataStore(database, "bases", context.link.id, table.id);

export function readBases(place: LinkReader, table: TargetTable, layouts = new BaseLayouts(place, table)): BaseReader {
  const store = storeOf(place, table);
  return {
    async get(keys) {
      const ids = keys.map((key) => (key ? table.identify(key) : ""));
      return layouts.unpack(await store.get(place.reader, ids));
    },
    async *pages() {
      for await (const page of store.pages(place.reader))
        yield (await layouts.unpack(page.map(([, stored]) => stored))) as Base[];
    },
  };
}

export interface BaseWriter extends RowNotes<Base> {
  /** As `put`, and faster, where this transaction has found a base for each key. */
  replace(bases: readonly Base[]): Promise<void>;
}

export function basesOf({ context, database, transaction }: LinkWriter, table: TargetTable): BaseWriter {
  const place = { context, database, reader: transaction };
  const [store, layouts] = [storeOf(place, table), new BaseLayouts(place, table)];
  const entriesOf = async (bases: readonly Base[]): Promise<Entry<StoredBase>[]> => {
    const stored = await layouts.pack(transaction, bases);
    return bases.map(({ key }, i) => [table.identify(key), stored[i] as StoredBase]);
  };
  return {
    ...readBases(place, table, layouts),
    put: async (bases) => store.put(transaction, await entriesOf(bases)),
    replace: async (bases) => store.replace(transaction, await entriesOf(bases)),
    remove: (keys) => store.remove(transaction, keys.map(table.identify)),
  };
}

export async function hasBases(place: LinkWriter, table: TargetTable): Promise<boolean> {
  for await (const _page of basesOf(place, table).pages()) return true;
  return false;
}
