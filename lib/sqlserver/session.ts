/** One connection to SQL Server: its batches, streamed queries and bulk loads. */
import type mssql from "mssql";
import { collect } from "../model/chunks.ts";
import type { Chunks } from "../model/database.ts";
import { LIMITS } from "../model/limits.ts";
import type { Column } from "../model/schema.ts";
import { type Row, sizeOf, textOf, type Value } from "../model/values.ts";
import {
  CHUNK_ROWS,
  FINGERPRINT,
  type Interleaved,
  type Parameters,
  POSITION,
  type Query,
  type Session,
  type Stage,
} from "../sql/dialect.ts";
import { type Later, leadingRows, type ResultSet } from "./deferred.ts";
import { dialect } from "./dialect.ts";
import { ForeseenQueries } from "./foreseen.ts";
import { WAIT_AS_USUAL, WAIT_BRIEFLY } from "./locks.ts";
import { withLiterals } from "./parameters.ts";
import type { Requests } from "./requests.ts";
import { describedColumn } from "./shapes.ts";
import { STAGE, stageRows } from "./stage.ts";
import { type Cell, decoderFor } from "./values.ts";

export class SqlServerSession implements Session {
  readonly dialect = dialect;
  /** The rows that `execute` has changed so far, without those of triggers and cascades. */
  rowsChanged = 0;
  /** The transaction may hold a schema lock, which stops every other connection that uses its table. */
  locksSchema = false;
  readonly foreseenQueries = new ForeseenQueries((sql, parameters) => this.ask(sql, parameters));
  readonly #requests: Requests;
  #defers = false;
  /** The shapes that `foresee` has asked for, until they are used. */
  readonly #foreseen = new Map<string, Later<Column[]>>();

  constructor(requests: Requests) {
    this.#requests = requests;
  }

  /** Runs at the connection's own level, where settings and temporary tables outlast the call. */
  batch(sql: string): Promise<Cell[][][]> {
    return this.#requests.batch(sql);
  }

  /** Asks in the round trip of whatever comes next. The result sends the question itself, if nothing has yet. */
  async ask(sql: string, parameters: Parameters = {}): Promise<Later<ResultSet[]>> {
    let answer: ResultSet[] | undefined;
    await this.#requests.defer({ sql, parameters, receive: (results) => (answer = results) });
    return async () => {
      if (!answer) await this.flush();
      // The request that had the question has failed, and its caller has gone on.
      return answer ?? (await this.ask(sql, parameters))();
    };
  }

  /** As `ask`, for queries that give one result set each. */
  async askEach(queries: readonly string[]): Promise<Later<ResultSet[]>> {
    return queries.length > 0 ? this.ask(queries.join(";\n")) : async () => [];
  }

  flush(): Promise<void> {
    return this.#requests.flush();
  }

  /**
   * Defers each `execute` of `work`, so it returns before the server has its writes. If one then fails, so does a later
   * call, and the transaction cannot commit. Their rows are not counted.
   */
  async deferring(work: () => Promise<void>): Promise<void> {
    this.#defers = true;
    await work().finally(() => (this.#defers = false));
  }

  /** As `execute`, in the round trip of the next statement. The caller must send one, or `flush`. */
  executeWithNext(sql: string, parameters: Parameters): Promise<void> {
    if (this.#defers) return this.execute(sql, parameters);
    return this.#requests.defer({ sql, parameters, receive: (_, rowCount) => (this.rowsChanged += rowCount) });
  }

  rollBackTo(savepoint: string): Promise<void> {
    return this.#requests.rollBackTo(savepoint);
  }

  /** Comes before DDL. Readers queue behind this transaction from now on, so it waits only briefly for any lock. */
  async expectSchemaLock(): Promise<void> {
    if (this.locksSchema) return;
    this.locksSchema = true;
    await this.batch(WAIT_BRIEFLY);
  }

  /** Runs `work`, which gives up on a lock as soon as DDL would. */
  async briefly<T>(work: () => Promise<T>): Promise<T> {
    if (this.locksSchema) return work();
    await this.batch(WAIT_BRIEFLY);
    // This fails where the work's error has ended the transaction, and that error is the one that matters.
    return work().finally(() => this.batch(WAIT_AS_USUAL).catch(() => {}));
  }

  async execute(sql: string, parameters: Parameters = {}): Promise<void> {
    if (this.#defers) return this.#requests.defer({ sql, parameters, receive() {} }, true);
    const { rowCount } = await this.#requests.query({ sql, parameters });
    this.rowsChanged += rowCount;
  }

  /** Runs with a plan that the server keeps, whatever the parameters and the `varying` numbers are. */
  async query(sql: string, parameters: Parameters = {}): Promise<Cell[][][]> {
    return (await this.#requests.query({ sql, parameters })).results;
  }

  async *select(query: Query): Chunks {
    const decoders = query.select.map(({ type }) => decoderFor(type));
    const decodeInPlace = (cells: Cell[]): Row => {
      const row = cells as Value[];
      for (let i = 0; i < decoders.length; i++) {
        const decode = decoders[i];
        if (decode) row[i] = decode(cells[i] ?? null);
      }
      return row;
    };
    const text = dialect.select(query);
    const foreseen = await this.foreseenQueries.answerTo(text, query.parameters ?? {});
    if (foreseen) {
      const [found = []] = await foreseen();
      if (found.length > 0) yield found.map((cells) => decodeInPlace([...cells]));
      return;
    }
    const { request, sql, deferred, failed } = await this.#requests.prepareQuery({
      sql: query.unusual ? withLiterals(text) : text,
      parameters: query.parameters ?? {},
    });
    request.stream = true;
    const takenByDeferred = leadingRows(request, deferred);

    let chunk: Row[] = [];
    let size = 0;
    let failure: unknown;
    let finished = false;
    let wake = (): void => {};
    const full = (): boolean => chunk.length >= CHUNK_ROWS || size >= LIMITS.partBytes;
    request.on("row", (cells: Cell[]) => {
      if (takenByDeferred(cells)) return;
      // The driver makes a new array for each row.
      const row = decodeInPlace(cells);
      chunk.push(row);
      size += sizeOf(row);
      if (!full()) return;
      request.pause();
      wake();
    });
    request.on("error", (error: unknown) => {
      failure ??= error;
    });
    const done = request
      .query(sql)
      .catch((error: unknown) => {
        failure ??= error;
      })
      .finally(() => {
        finished = true;
        wake();
      });

    try {
      while (!finished || chunk.length > 0) {
        if (!finished && !full()) await new Promise<void>((resolve) => (wake = resolve));
        if (failure) break;
        const ready = chunk;
        [chunk, size] = [[], 0];
        // The next chunk arrives while the caller works on this one.
        if (!finished) request.resume();
        if (ready.length > 0) yield ready;
      }
      if (failure) throw failed(failure);
    } finally {
      if (!finished) {
        request.removeAllListeners("row");
        request.cancel();
        request.resume();
        await done;
      }
    }
  }

  /** A range's hash is the sum of its rows', which is the difference between the running sums at its ends. */
  async hashRanges({ sql, order, parameters }: Interleaved): Promise<string[]> {
    const running = `SUM(CAST(${FINGERPRINT} AS decimal(38, 0))) OVER (ORDER BY ${order} ROWS UNBOUNDED PRECEDING)`;
    const summed = `SELECT ${POSITION}, ${running} AS total FROM (${sql}) AS interleaved`;
    const rows = await collect(
      this.select({
        select: [{ sql: "total", type: { kind: "decimal", native: "decimal", precision: 38, scale: 0 } }],
        from: `(${summed}) AS summed WHERE ${POSITION} >= 0 ORDER BY ${POSITION}`,
        parameters,
      }),
    );
    const totals = rows.map(([total]) => BigInt(textOf(total ?? 0)));
    return totals.map((total, i) => BigInt.asUintN(64, total - (totals[i - 1] ?? 0n)).toString(36));
  }

  async shape(from: string): Promise<Column[]> {
    return (await this.shapes([from]))[0] ?? [];
  }

  /** Each table's columns, from an empty SELECT: far cheaper than the catalog views, but without collations. */
  async shapes(froms: readonly string[]): Promise<Column[][]> {
    await this.foresee(froms);
    const answers = froms.map((from) => this.#foreseen.get(from) as Later<Column[]>);
    for (const from of froms) this.#foreseen.delete(from);
    const shapes: Column[][] = [];
    for (const answer of answers) shapes.push(await answer());
    return shapes;
  }

  /** Asks now for shapes that will be needed, so that they take no round trip of their own. */
  async foresee(froms: readonly string[]): Promise<void> {
    const unasked = froms.filter((from) => !this.#foreseen.has(from));
    if (unasked.length === 0) return;
    const answer = await this.ask(unasked.map((from) => `SELECT TOP (0) * FROM ${from}`).join(";\n"));
    for (const [i, from] of unasked.entries())
      this.#foreseen.set(from, async () => (await answer())[i]?.columns?.map(describedColumn) ?? []);
  }

  stage(
    columns: readonly Column[],
    rows: readonly Row[],
    purpose: "write" | "match",
    numbered?: boolean,
  ): Promise<Stage> {
    if (this.foreseenQueries.isRehearsing && rows.length > 1) return Promise.resolve({ from: STAGE, parameters: {} });
    return stageRows(this, columns, rows, purpose, numbered);
  }

  bulkLoad(table: mssql.Table): Promise<void> {
    return this.#requests.bulkLoad(table);
  }
}
