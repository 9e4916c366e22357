/**
 * Writes the rows of a bulk load as TDS tokens, in the five types that a stage has. The driver's own
 * writer allocates for every cell, and the collections that follow must each copy the whole part.
 */
import type mssql from "mssql";
import type { Cell } from "./values.ts";

export type Connection = Parameters<NonNullable<mssql.config["beforeConnect"]>>[0];
type BulkLoad = Parameters<Connection["execBulkLoad"]>[0];
type Rows = readonly (readonly Cell[])[];

const ROW_TOKEN = 0xd1;
const CHUNK_BYTES = 64 * 1024;
/** Up to this length, a loop copies text faster than a native call does. */
const SHORT_TEXT = 48;

/** Has the connection send `bulkRows` in place of the driver's rendering of the same rows. */
export function writeBulkRows(connection: Connection): void {
  const given = new WeakMap<object, Rows>();
  const [execBulkLoad, makeRequest] = [
    connection.execBulkLoad.bind(connection),
    connection.makeRequest.bind(connection),
  ];
  connection.execBulkLoad = (bulk, rows): void => {
    given.set(bulk, rows as Rows);
    execBulkLoad(bulk, rows);
  };
  connection.makeRequest = (request, type, payload, signal): void => {
    const rows = given.get(request);
    makeRequest(request, type, rows ? bulkRows(request as BulkLoad, rows) : payload, signal);
  };
}

export function* bulkRows(bulk: BulkLoad, rows: Rows): Generator<Buffer> {
  const output = new Output(bulk.columns);
  yield bulk.getColMetaData();
  for (let next = 0; next < rows.length; ) {
    next = output.fill(rows, next);
    yield* output.take();
  }
  yield bulk.createDoneToken();
}

type Form = "Int" | "BigInt" | "Float" | "sized" | "max";

function formOf({ type, length = Infinity }: BulkLoad["columns"][number]): Form {
  if (type.name === "Int" || type.name === "BigInt" || type.name === "Float") return type.name;
  if (type.name === "NVarChar") return length <= 4_000 ? "sized" : "max";
  if (type.name === "VarBinary") return length <= 8_000 ? "sized" : "max";
  throw new TypeError(`A stage has no column of the type ${type.name}.`);
}

class Output {
  readonly #forms: readonly Form[];
  #full: Buffer[] = [];
  #open = Buffer.allocUnsafe(0);
  #used = 0;

  constructor(columns: BulkLoad["columns"]) {
    this.#forms = columns.map(formOf);
  }

  /** Writes rows from `first` until a chunk is full, and returns the position of the next. */
  fill(rows: Rows, first: number): number {
    const forms = this.#forms;
    let next = first;
    while (next < rows.length && this.#full.length === 0) {
      const row = rows[next++] as readonly Cell[];
      this.#repeat(ROW_TOKEN, 1);
      for (let i = 0; i < forms.length; i++) this.#cell(forms[i] as Form, row[i] ?? null);
    }
    if (next === rows.length) this.#close();
    return next;
  }

  take(): Buffer[] {
    return this.#full.splice(0);
  }

  #cell(form: Form, cell: Cell): void {
    if (form === "sized" || form === "max") {
      if (cell === null) this.#repeat(0xff, form === "max" ? 8 : 2);
      else this.#variable(cell as string | Buffer, form === "max");
      return;
    }
    const size = cell === null ? 0 : form === "Int" ? 4 : 8;
    const at = this.#claim(1 + size);
    this.#open[at] = size;
    if (cell === null) return;
    if (form === "Int") this.#open.writeInt32LE(cell as number, at + 1);
    else if (form === "BigInt") this.#open.writeBigInt64LE(BigInt(cell as number | string), at + 1);
    else this.#open.writeDoubleLE(cell as number, at + 1);
  }

  #variable(cell: string | Buffer, isMax: boolean): void {
    const size = typeof cell === "string" ? cell.length * 2 : cell.length;
    if (isMax) {
      // The whole length is left unsaid, and one piece follows.
      this.#repeat(0xfe, 1);
      this.#repeat(0xff, 7);
    }
    let at = this.#claim(isMax ? 4 : 2);
    if (isMax) this.#open.writeUInt32LE(size, at);
    else this.#open.writeUInt16LE(size, at);
    // An empty value's length is its terminator too.
    if (size === 0) return;

    at = this.#claim(size);
    const open = this.#open;
    if (typeof cell !== "string") cell.copy(open, at);
    else if (cell.length > SHORT_TEXT) open.write(cell, at, "utf16le");
    else {
      for (let i = 0; i < cell.length; i++) {
        const unit = cell.charCodeAt(i);
        open[at++] = unit;
        open[at++] = unit >> 8;
      }
    }
    if (isMax) this.#repeat(0, 4);
  }

  #repeat(byte: number, count: number): void {
    const at = this.#claim(count);
    for (let i = 0; i < count; i++) this.#open[at + i] = byte;
  }

  /** Where the caller must write this many bytes in `#open`, which may be a new chunk. */
  #claim(bytes: number): number {
    if (this.#used + bytes > this.#open.length) {
      this.#close();
      this.#open = Buffer.allocUnsafe(Math.max(CHUNK_BYTES, bytes));
    }
    this.#used += bytes;
    return this.#used - bytes;
  }

  #close(): void {
    if (this.#used > 0) this.#full.push(this.#open.subarray(0, this.#used));
    this.#open = this.#open.subarray(this.#used);
    this.#used = 0;
  }
}
