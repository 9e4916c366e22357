/** Writes a batch's sections and parts. */
import { Refused } from "../../model/errors.ts";
import type { Limits } from "../../model/limits.ts";
import { isTooLarge, keyText, pick, type Row, sizeOf } from "../../model/values.ts";
import type { Journal } from "../journal/journal.ts";
import type { Batch, Part, Section, Stream } from "../protocol/batch.ts";
import { keyPositions, type LinkedTable, namesOf } from "../schema/linked-table.ts";

/** Small parts travel in the manifest, which saves most batches two storage calls for each table. */
const INLINE_SHARE_OF_PART = 1 / 8;
const UPLOADS_AT_ONCE = 2;

type PartStore = Pick<Journal<never>, "partName" | "putPart" | "removePart">;

/** Streams rows into a batch's parts, uploading while the source is still being read. */
export class BatchWriter {
  readonly sections: Section[] = [];
  readonly batch: Pick<Batch, "number" | "id">;
  rows = 0;
  /** Called with every row that is added. */
  onRows?: (table: LinkedTable, stream: Stream, rows: readonly Row[]) => void;
  /** Shortens an upsert before it is stored. */
  abridge?: (table: LinkedTable, row: Row) => Row;
  /** Sends some of a table's changed rows in another section, and returns the rest. */
  divert?: (table: LinkedTable, rows: readonly Row[]) => Promise<readonly Row[]>;
  readonly #store: PartStore;
  readonly #limits: Limits;
  readonly #names: string[] = [];
  readonly #uploads: Promise<void>[] = [];
  #inlineBytes = 0;

  constructor(store: PartStore, batch: Pick<Batch, "number" | "id">, limits: Limits) {
    this.#store = store;
    this.batch = batch;
    this.#limits = limits;
  }

  section(table: LinkedTable): SectionWriter {
    return new SectionWriter(this, table, this.#limits);
  }

  async store(json: Buffer, bytes: number): Promise<Part> {
    if (this.#inlineBytes + bytes <= this.#limits.partBytes * INLINE_SHARE_OF_PART) {
      this.#inlineBytes += bytes;
      return { rows: JSON.parse(json.toString()) };
    }
    if (this.#uploads.length >= UPLOADS_AT_ONCE) await this.#uploads.shift();
    const blob = this.#store.partName(this.batch, this.#names.length);
    const upload = this.#store.putPart(blob, json);
    // Its failure is reported when it is awaited, later.
    upload.catch(() => {});
    this.#names.push(blob);
    this.#uploads.push(upload);
    return { blob };
  }

  async finish(): Promise<void> {
    await Promise.all(this.#uploads);
  }

  /** For a batch that is certain never to be published. What this misses is pruned in time. */
  async discard(): Promise<void> {
    await Promise.allSettled(this.#uploads);
    await Promise.allSettled(this.#names.map((name) => this.#store.removePart(name)));
  }
}

/** A part that is being filled. Its rows are kept as bytes, since strings that outlive a few rows fill the old heap. */
interface OpenPart {
  /** Each is a JSON array of some rows. */
  readonly runs: Buffer[];
  rows: number;
  bytes: number;
}

const COMMA = Buffer.from(",");

/** The items of these JSON arrays, none of which is empty, as one array. */
function joinArrays(arrays: readonly Buffer[]): Buffer {
  const last = arrays.length - 1;
  if (last === 0) return arrays[0] as Buffer;
  return Buffer.concat(
    arrays.flatMap((array, i) => (i < last ? [array.subarray(i === 0 ? 0 : 1, -1), COMMA] : [array.subarray(1)])),
  );
}

export class SectionWriter {
  /** The size of the rows added so far. */
  bytes = 0;
  readonly #writer: BatchWriter;
  readonly #table: LinkedTable;
  readonly #limits: Limits;
  readonly #parts: Section["parts"] = {};
  readonly #open = new Map<Stream, OpenPart>();

  constructor(writer: BatchWriter, table: LinkedTable, limits: Limits) {
    this.#writer = writer;
    this.#table = table;
    this.#limits = limits;
  }

  async add(stream: Stream, given: readonly Row[]): Promise<void> {
    const abridge = stream === "upserts" ? this.#writer.abridge : undefined;
    const masked = this.#table.masker?.stream(stream, given) ?? given;
    const rows = abridge ? masked.map((row) => abridge(this.#table, row)) : masked;
    const { rowBytes, partBytes, partRows } = this.#limits;
    const open = this.#open.get(stream) ?? { runs: [], rows: 0, bytes: 0 };
    this.#open.set(stream, open);
    for (let first = 0, next = 1; next <= rows.length; next++) {
      const row = rows[next - 1] as Row;
      const size = sizeOf(row);
      if (isTooLarge(row, rowBytes, size)) throw this.#tooLarge(stream, row);
      open.rows++;
      open.bytes += size;
      this.bytes += size;
      const full = open.bytes >= partBytes || open.rows >= partRows;
      if (!full && next < rows.length) continue;
      open.runs.push(Buffer.from(JSON.stringify(rows.slice(first, next))));
      first = next;
      if (full) await this.#flush(stream, open);
    }
    this.#writer.onRows?.(this.#table, stream, given);
    if (["upserts", "deletes", "patches"].includes(stream)) this.#writer.rows += rows.length;
  }

  /** A section with no rows is left out, unless it is a page. */
  async close(about: Pick<Section, "page" | "reason"> = {}): Promise<void> {
    for (const [stream, open] of this.#open) if (open.rows > 0) await this.#flush(stream, open);
    if (!about.page && Object.keys(this.#parts).length === 0) return;
    const { id, columns, key } = this.#table;
    this.#writer.sections.push({
      table: id,
      columns: namesOf(columns),
      key: namesOf(key),
      parts: this.#parts,
      ...about,
    });
  }

  async #flush(stream: Stream, open: OpenPart): Promise<void> {
    const part = await this.#writer.store(joinArrays(open.runs.splice(0)), open.bytes);
    this.#parts[stream] ??= [];
    this.#parts[stream].push(part);
    open.rows = 0;
    open.bytes = 0;
  }

  #tooLarge(stream: Stream, row: Row): Refused {
    return new Refused({
      code: "row-too-large",
      table: this.#table.id,
      key: stream === "upserts" ? keyText(pick(row, keyPositions(this.#table))) : undefined,
      cause: `A row takes more than ${this.#limits.rowBytes / 2 ** 20} MB, counting binary at four bytes for three.`,
      remedy: "Make it smaller, or omit its large column with `columns`.",
    });
  }
}
