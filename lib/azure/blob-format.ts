import { promisify } from "node:util";
import { constants, gunzip, gzip } from "node:zlib";
import { Refused } from "../model/errors.ts";
import type { Limits } from "../model/limits.ts";
import type { Direction } from "../model/storage.ts";

const compress = promisify(gzip);
const inflate = promisify(gunzip);

/** One chunk for a usual part. Each further one is a trip to the thread pool, and all must then be copied together. */
const chunkFor = (bytes: number): number => Math.min(bytes + 1024, 2 * 1024 * 1024);

/** The size that a gzip stream gives for its content. Anyone may have written it, so it is only a hint. */
const statedSize = ({ buffer, byteOffset, length }: Uint8Array): number =>
  length < 4 ? 0 : new DataView(buffer, byteOffset, length).getUint32(length - 4, true);

/** Names are read from what agents write. One with `..` would become the address of another link's blob. */
export const PLAIN_NAME = /^[\w-]+(\/[\w-]+)*$/;

/** How one direction of a link's container holds its blobs: as gzipped text, under the prefix `main/` or `up/`. */
export class BlobFormat {
  readonly prefix: string;
  /** The cap on a blob's text, so that an untrusted branch cannot exhaust the hub's memory. */
  readonly maxBytes: number;
  readonly #container: string;

  constructor(container: string, direction: Direction, limits: Limits) {
    this.#container = container;
    this.prefix = `${direction}/`;
    // Room for a full part and the largest row, with the growth that JSON's escapes and base64 bring.
    this.maxBytes = 3 * (limits.rowBytes + limits.partBytes);
  }

  path(name: string): string {
    if (PLAIN_NAME.test(name)) return this.prefix + name;
    throw new Refused({
      code: "blob-damaged",
      cause: `The link's state names a blob that is not in ${this.#container}.`,
      remedy: "Run `rowferry resync`.",
    });
  }

  async encode(text: string | Buffer): Promise<Buffer> {
    const bytes = typeof text === "string" ? Buffer.from(text) : text;
    if (bytes.length > this.maxBytes) {
      throw new Refused({
        code: "row-too-large",
        cause: `A part of ${bytes.length} bytes is over the limit of ${this.maxBytes}.`,
        remedy: "Omit the column that holds the huge value, with `columns`.",
      });
    }
    return compress(bytes, { level: constants.Z_BEST_SPEED, chunkSize: chunkFor(bytes.length >>> 1) });
  }

  async decode(name: string, body: Uint8Array): Promise<string> {
    const chunkSize = chunkFor(Math.max(statedSize(body), body.length));
    const bytes = await inflate(body, { maxOutputLength: this.maxBytes, chunkSize }).catch(() => {
      throw this.unreadable(name);
    });
    return bytes.toString();
  }

  unreadable(name: string): Refused {
    return new Refused({
      code: "blob-damaged",
      cause: `The blob ${this.#container}/${this.prefix}${name} is damaged, or over the limit of ${this.maxBytes} bytes.`,
      remedy: "Run `rowferry resync`.",
    });
  }
}
