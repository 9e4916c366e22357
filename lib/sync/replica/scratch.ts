/** Holds what a transaction works out now and writes later. Past the memory, lists go to a file and maps to the database. */
import { mapChunks, slices } from "../../model/chunks.ts";
import type { Chunks, Database, Transaction } from "../../model/database.ts";
import type { Limits } from "../../model/limits.ts";
import { type Row, sizeOf } from "../../model/values.ts";
import { type Held, type HeldTexts, spillingBuffer } from "../journal/spill.ts";
import { MetadataStore } from "./metadata.ts";

interface Place {
  readonly database: Database;
  readonly transaction: Transaction;
  readonly texts: Pick<HeldTexts, "hold">;
  readonly context: { readonly link: { readonly id: string }; readonly limits: Limits };
}

export interface ScratchList<T = Row> {
  add(items: readonly T[]): Promise<void>;
  read(): Chunks<T>;
  /** The same items in as few chunks as fit in memory, for work that costs much the same however large the chunk. */
  readInBulk(): Chunks<T>;
  /** `read`, unless nothing has been added. */
  readonly ifAny: (() => Chunks<T>) | undefined;
}

const BULKY_ITEM_BYTES = 256 * 1024;

type Id = string | number;

export interface ScratchMap<T> {
  get(ids: readonly Id[]): Promise<(T | undefined)[]>;
  /** Replaces each id's value with what `next` makes of it. */
  update(ids: readonly Id[], next: (earlier: T | undefined, position: number) => T): Promise<void>;
  values(): Chunks<T>;
}

/** Stands apart, so that the function which it returns keeps no items alive. */
function parsed(text: Held<string>): Held<unknown[]> {
  return async () => JSON.parse(await text()) as unknown[];
}

/** A transaction has at most one open at a time, and closes it before the commit. */
export class Scratch {
  readonly #place: Place;
  readonly #room: number;
  readonly #used = new Set<Pick<MetadataStore<unknown>, "clear">>();
  /** For each map, how to move what it has in memory to the database. */
  readonly #spills: (() => Promise<void>)[] = [];
  readonly #hold: (items: unknown[], bytes: number, bulky: boolean) => Promise<Held<unknown[]>>;
  #mapBytes = 0;

  /** By default there is room for a piece of two-way work, so that its rows stay in memory. */
  constructor(place: Place, partsInMemory = 10) {
    this.#place = place;
    this.#room = place.context.limits.partBytes * partsInMemory;
    this.#hold = spillingBuffer(this.#room, async (items) => parsed(await place.texts.hold(JSON.stringify(items))));
  }

  rows(): ScratchList {
    return this.list(sizeOf);
  }

  list<T>(sizeOfItem: (item: T) => number): ScratchList<T> {
    const room = this.#room;
    const chunks: Held<unknown[]>[] = [];
    async function* read(): Chunks<T> {
      for (const chunk of chunks) yield (await chunk()) as T[];
    }
    async function* readInBulk(): Chunks<T> {
      let [bulk, bytes]: [T[], number] = [[], 0];
      for await (const items of read()) {
        for (const item of items) {
          bulk.push(item);
          bytes += sizeOfItem(item);
        }
        if (bytes < room) continue;
        yield bulk;
        [bulk, bytes] = [[], 0];
      }
      if (bulk.length > 0) yield bulk;
    }
    return {
      add: async (items) => {
        const bytes = items.reduce((sum, item) => sum + sizeOfItem(item), 0);
        if (items.length > 0) chunks.push(await this.#hold([...items], bytes, bytes / items.length > BULKY_ITEM_BYTES));
      },
      read,
      readInBulk,
      get ifAny() {
        return chunks.length > 0 ? read : undefined;
      },
    };
  }

  map<T>(sizeOfValue: (value: T) => number): ScratchMap<T> {
    const { transaction, context } = this.#place;
    const { partRows } = context.limits;
    const [held, store, used] = [new Map<Id, T>(), this.#store<T>(`map ${this.#spills.length}`), this.#used];
    let bytes = 0;
    const spill = async (): Promise<void> => {
      for (const some of slices([...held], partRows)) {
        used.add(store);
        await store.put(
          transaction,
          some.map(([id, value]) => [`${id}`, value]),
        );
      }
      held.clear();
      this.#mapBytes -= bytes;
      bytes = 0;
    };
    this.#spills.push(spill);
    const spilled = async (ids: readonly Id[]): Promise<(T | undefined)[]> =>
      used.has(store) ? store.get(transaction, ids.map(String)) : [];
    return {
      async get(ids) {
        const stored = await spilled(ids);
        return ids.map((id, i) => held.get(id) ?? stored[i]);
      },
      update: async (ids, next) => {
        const stored = await spilled(ids);
        ids.forEach((id, i) => {
          const value = next(held.get(id) ?? stored[i], i);
          const size = sizeOfValue(value);
          held.set(id, value);
          bytes += size;
          this.#mapBytes += size;
        });
        if (this.#mapBytes > this.#room) for (const spillMap of this.#spills) await spillMap();
      },
      async *values() {
        if (!used.has(store)) return yield* slices([...held.values()], partRows);
        await spill();
        yield* mapChunks(store.pages(transaction), ([, value]) => value);
      },
    };
  }

  async close(): Promise<void> {
    for (const store of this.#used) await store.clear(this.#place.transaction);
  }

  #store<T>(name: string): MetadataStore<T> {
    return new MetadataStore(this.#place.database, "scratch", this.#place.context.link.id, name);
  }
}
