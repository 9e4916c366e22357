/** Stores a link's batches. */
import type { Chunks } from "../../model/database.ts";
import { HistoryLost, Refused } from "../../model/errors.ts";
import type { Blobs } from "../../model/storage.ts";
import type { Row } from "../../model/values.ts";
import type { Part } from "../protocol/batch.ts";
import { readStored, serialise } from "../protocol/format.ts";

/** Blobs are listed by name, so numbers are padded. */
const padded = (number: number): string => String(number).padStart(12, "0");

/** An agent may have written the manifest, and any other name could reach a blob of another link. */
const PART_NAME = /^parts\/\d+\/[\w-]+\/\d+$/;

/** A link's batches: a manifest for each number, and the parts that it names. */
export class Journal<M extends { readonly batch: { readonly number: number } }> {
  readonly #blobs: Blobs;

  constructor(blobs: Blobs) {
    this.#blobs = blobs;
  }

  /** This is the commit: of two captures of the same number, one wins. */
  publish(manifest: M): Promise<boolean> {
    return this.#blobs.create(`batches/${padded(manifest.batch.number)}`, serialise(manifest));
  }

  manifest(number: number): Promise<M | undefined> {
    return readStored(this.#blobs, `batches/${padded(number)}`, "journal");
  }

  /** Copies of consecutive manifests, none before this number, if a bundle of them was stored. */
  async bundle(number: number): Promise<M[] | undefined> {
    return (await readStored<{ manifests: M[] }>(this.#blobs, `bundles/${padded(number)}`, "journal"))?.manifests;
  }

  putBundle(number: number, manifests: readonly M[]): Promise<void> {
    return this.#blobs.put(`bundles/${padded(number)}`, serialise({ manifests }));
  }

  /** A part is named for its attempt, so that a capture that loses the race overwrites nothing. */
  partName(batch: { readonly number: number; readonly id: string }, index: number): string {
    return `parts/${padded(batch.number)}/${batch.id}/${index}`;
  }

  /** `json` is an array of rows. */
  putPart(name: string, json: Buffer): Promise<void> {
    return this.#blobs.put(name, json);
  }

  removePart(name: string): Promise<void> {
    return this.#blobs.remove(name);
  }

  async *read(parts: readonly Part[] = []): Chunks {
    for (const part of parts) {
      if ("chunks" in part) yield* part.chunks();
      else yield "rows" in part ? [...part.rows] : await this.#rowsIn(part.blob);
    }
  }

  async #rowsIn(blob: string): Promise<Row[]> {
    if (!PART_NAME.test(blob))
      throw new Refused({
        code: "batch-invalid",
        cause: "The batch names a part that is not in the link's journal.",
        remedy: "Run `rowferry resync`.",
      });
    const json = await this.#blobs.read(blob);
    if (json !== undefined) return JSON.parse(json) as Row[];
    throw new HistoryLost({
      code: "history-lost",
      cause: "A part of the next batch is gone from the journal.",
      remedy: "It is being reloaded.",
    });
  }

  /** Manifests go first, so that none is left naming a missing part. */
  async prune(belowNumber: number, writtenBefore: number): Promise<void> {
    for (const prefix of ["bundles/", "batches/", "parts/"]) {
      for await (const { name, writtenAt } of this.#blobs.list(prefix)) {
        if (Number.parseInt(name.slice(prefix.length), 10) >= belowNumber || writtenAt >= writtenBefore) break;
        await this.#blobs.remove(name);
      }
    }
  }
}
