/** Copies of blobs, fetched before a transaction begins, so that no lock is held while storage answers. */
import { Refused } from "../../model/errors.ts";
import type { Limits } from "../../model/limits.ts";
import type { Blobs } from "../../model/storage.ts";
import { BULKY_SHARE, type Held, HeldTexts } from "./spill.ts";

const READS_AT_ONCE = 4;

type Copy = Held<string | undefined>;

/** The first `fetchedBytes` stay in memory, and the rest go to a temporary file. */
export class Download {
  readonly #blobs: Blobs;
  readonly #limits: Limits;
  readonly #copies = new Map<string, Copy>();
  readonly #texts: HeldTexts;
  #closed = false;

  constructor(blobs: Blobs, limits: Limits) {
    this.#blobs = blobs;
    this.#limits = limits;
    this.#texts = new HeldTexts(limits.fetchedBytes);
  }

  /** Stops at a blob that is missing or damaged, and leaves the error for whoever reads that blob. */
  async fetch(names: Iterable<string>): Promise<void> {
    const pending: Promise<number | undefined>[] = [];
    let width = 2;
    for (const name of names) {
      if (this.#copies.has(name)) continue;
      while (pending.length >= width) {
        const size = await pending.shift();
        if (size === undefined) return void (await Promise.all(pending));
        // A part can be as large as the largest row.
        width = size > this.#limits.fetchedBytes * BULKY_SHARE ? 1 : READS_AT_ONCE;
      }
      if (this.#closed) return;
      const fetching = this.#fetchOne(name);
      // Its failure is reported when it is awaited, later.
      fetching.catch(() => {});
      pending.push(fetching);
    }
    await Promise.all(pending);
  }

  /** Undefined if the blob has not been fetched. */
  copyOf(name: string): Copy | undefined {
    return this.#copies.get(name);
  }

  /** Holds a text that was read from storage elsewhere, and returns how to read it. */
  hold(text: string): Promise<Held<string>> {
    return this.#texts.hold(text);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#texts.close();
  }

  async #fetchOne(name: string): Promise<number | undefined> {
    try {
      const text = await this.#blobs.read(name);
      this.#copies.set(name, text === undefined ? async () => undefined : await this.hold(text));
      return text?.length;
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      this.#copies.set(name, () => Promise.reject(error));
      return undefined;
    }
  }
}
