import { BlobFormat } from "../azure/blob-format.ts";
import type { Limits } from "../model/limits.ts";
import type { Blobs, Direction } from "../model/storage.ts";
import type { StorageFile } from "./file.ts";

const PAGE = 1_000;

export class EmbeddedBlobs implements Blobs {
  readonly #file: StorageFile;
  readonly #container: string;
  readonly #format: BlobFormat;

  constructor(file: StorageFile, container: string, direction: Direction, limits: Limits) {
    this.#file = file;
    this.#container = container;
    this.#format = new BlobFormat(container, direction, limits);
  }

  create(name: string, text: string): Promise<boolean> {
    return this.#write("INSERT INTO blobs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", name, text);
  }

  async put(name: string, text: string | Buffer): Promise<void> {
    await this.#write("REPLACE INTO blobs VALUES (?, ?, ?, ?)", name, text);
  }

  async read(name: string): Promise<string | undefined> {
    const path = this.#format.path(name);
    const row = (await this.#file.run((prepare) =>
      prepare("SELECT body FROM blobs WHERE container = ? AND name = ?").get(this.#container, path),
    )) as { body: Uint8Array } | undefined;
    return row && this.#format.decode(name, row.body);
  }

  async *list(prefix: string): AsyncIterable<{ readonly name: string; readonly writtenAt: number }> {
    const sql = `SELECT name, written FROM blobs WHERE container = ? AND name >= ? AND name < ? ORDER BY name LIMIT ${PAGE}`;
    const root = this.#format.prefix;
    // In ASCII, every character of a name lies between the space and the tilde.
    for (let from = root + prefix; ; ) {
      const rows = (await this.#file.run((prepare) =>
        prepare(sql).all(this.#container, from, `${root}${prefix}~`),
      )) as {
        name: string;
        written: number;
      }[];
      for (const { name, written } of rows) yield { name: name.slice(root.length), writtenAt: written };
      if (rows.length < PAGE) return;
      from = `${rows.at(-1)?.name} `;
    }
  }

  async remove(name: string): Promise<void> {
    const path = this.#format.path(name);
    await this.#file.run((prepare) =>
      prepare("DELETE FROM blobs WHERE container = ? AND name = ?").run(this.#container, path),
    );
  }

  async #write(sql: string, name: string, text: string | Buffer): Promise<boolean> {
    const [path, body] = [this.#format.path(name), await this.#format.encode(text)];
    return this.#file.run((prepare) => prepare(sql).run(this.#container, path, Date.now(), body).changes > 0);
  }
}
