/** Holds what a merge decides on and writes later. What does not fit in memory waits in the database. */
import type { Chunks } from "../../model/database.ts";
import { type Row, sizeOf } from "../../model/values.ts";
import type { ApplySession } from "../apply/session.ts";
import { MetadataStore } from "../replica/metadata.ts";

/** How many parts' worth is held in memory. */
const PARTS_IN_MEMORY = 4;

export interface Spooled<T = Row> {
  add(items: readonly T[]): Promise<void>;
  read(): Chunks<T>;
  /** The same items in as few chunks as fit in memory, for work that costs much the same however large the chunk. */
  readInBulk(): Chunks<T>;
  /** `read`, unless nothing has been added. */
  readonly ifAny: (() => Chunks<T>) | undefined;
}

export class Spool {
  readonly #session: ApplySession;
  readonly #metadata: MetadataStore<unknown[]>;
  #bytes = 0;
  #shelved = 0;

  constructor(session: ApplySession) {
    this.#session = session;
    this.#metadata = new MetadataStore(session.database, "spool", session.context.link.id);
  }

  rows(): Spooled {
    return this.of(sizeOf);
  }

  of<T>(sizeOfItem: (item: T) => number): Spooled<T> {
    const { transaction, context } = this.#session;
    const metadata = this.#metadata;
    const chunks: (T[] | string)[] = [];
    async function* read(): Chunks<T> {
      for (const chunk of chunks)
        yield typeof chunk === "string" ? ((await metadata.one(transaction, chunk)) as T[]) : chunk;
    }
    async function* readInBulk(): Chunks<T> {
      let [bulk, bytes]: [T[], number] = [[], 0];
      for await (const items of read()) {
        for (const item of items) {
          bulk.push(item);
          bytes += sizeOfItem(item);
        }
        if (bytes < context.limits.partBytes * PARTS_IN_MEMORY) continue;
        yield bulk;
        [bulk, bytes] = [[], 0];
      }
      if (bulk.length > 0) yield bulk;
    }
    return {
      add: async (items) => {
        if (items.length === 0) return;
        for (const item of items) this.#bytes += sizeOfItem(item);
        if (this.#bytes <= context.limits.partBytes * PARTS_IN_MEMORY) return void chunks.push([...items]);
        const id = String(this.#shelved++);
        await metadata.putLarge(transaction, [id, [...items]]);
        chunks.push(id);
      },
      read,
      readInBulk,
      get ifAny() {
        return chunks.length > 0 ? read : undefined;
      },
    };
  }

  async close(): Promise<void> {
    if (this.#shelved > 0) await this.#metadata.clear(this.#session.transaction);
  }
}
