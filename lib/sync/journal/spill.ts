/** The one buffer that spills. */
import { TemporaryFile } from "./temporary-file.ts";

/** Reads an item back, from memory or from wherever it was spilled. */
export type Held<T> = () => Promise<T>;

/**
 * Returns a function that keeps the first `room` bytes in memory, and hands the other items to `spill`. It hands over a
 * `bulky` item in any case: one made of large values is cheap to read back, and costs several times its size while in use.
 */
export function spillingBuffer<T>(
  room: number,
  spill: (item: T) => Promise<Held<T>>,
): (item: T, bytes: number, bulky: boolean) => Promise<Held<T>> {
  let used = 0;
  return async (item, bytes, bulky) => {
    if (bulky) return spill(item);
    used += bytes;
    return used <= room ? async () => item : spill(item);
  };
}

/** A part is about an eighth of the room, unless it has a large value. */
export const BULKY_SHARE = 1 / 5;

/** Holds texts until it is closed: the first `room` characters in memory, and the rest in a temporary file. */
export class HeldTexts {
  readonly #hold: (text: string, bytes: number, bulky: boolean) => Promise<Held<string>>;
  readonly #room: number;
  #file?: TemporaryFile;
  #closed = false;

  constructor(room: number) {
    this.#room = room;
    this.#hold = spillingBuffer(room, (text) => {
      // A text that comes after `close` must not open a file, which nothing would close.
      if (this.#closed) return Promise.resolve(async () => text);
      this.#file ??= new TemporaryFile();
      return this.#file.append(text);
    });
  }

  hold(text: string): Promise<Held<string>> {
    return this.#hold(text, text.length, text.length > this.#room * BULKY_SHARE);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#file?.close();
  }
}
