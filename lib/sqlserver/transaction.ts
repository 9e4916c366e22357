/** The `Transaction` port on SQL Server. */

import { collect } from "../model/chunks.ts";
import type { Chunks, IdentityState, LookupOptions, Numbered, Projection, Transaction } from "../model/database.ts";
import type { NamedIndex } from "../model/details.ts";
import { Refused, Transient } from "../model/errors.ts";
import { formatName, sameName, type TableName } from "../model/names.ts";
import { LEDGER, NOTES, SEEN } from "../model/own-tables.ts";
import type { Replayed } from "../model/replayed.ts";
import type { Column, ForeignKey, Table, TriggerName } from "../model/schema.ts";
import { integerValue, type Key, type Row, textOf, type Value } from "../model/values.ts";
import { type Parameters, type Stage, staged } from "../sql/dialect.ts";
import { scanParameter } from "../sql/queries.ts";
import { Tables } from "../sql/tables.ts";
import type { CatalogCache } from "./catalog-cache.ts";
import { createIndex } from "./constraints.ts";
import { carrierOf, dialect, literal, quote } from "./dialect.ts";
import { advanceIdentity, readIdentities } from "./identities.ts";
import { namedLocks } from "./locks.ts";
import { replay } from "./replay.ts";
import { type MovedIdentities, reserveIds } from "./reseed.ts";
import type { SqlServerSession } from "./session.ts";
import { SkippedTriggers } from "./skipped-triggers.ts";
import { checkRows } from "./stage.ts";
import { declareType, isLegacyLarge } from "./types.ts";

/** Ids drawn in one round trip. */
const DRAWS_PER_BATCH = 500;

/** No row of these tables is ever refused, so nobody need wait to hear how a write went. */
const isBookkeeping = ({ table }: Projection): boolean =>
  [NOTES, LEDGER].some(({ name }) => sameName(name, table.name));

const parametersOf = ({ columns, added = [] }: Projection): Column[] => [
  ...columns,
  ...added.map(({ column }) => column),
];

/** EXEC takes variables but no expressions, so each argument is cast into one first. None may be text or image. */
export function callSql(procedure: Projection): string {
  const { table } = procedure;
  const columns = parametersOf(procedure);
  const variables = columns.map(
    ({ type }, i) =>
      `DECLARE @argument${i} ${declareType(isLegacyLarge(type) ? carrierOf(type) : type)} = ${dialect.cast(type, `@${staged(i)}`)}; `,
  );
  const named = columns.map(({ name }, i) => `@${name} = @argument${i}`);
  return `${variables.join("")}EXEC ${dialect.table(table.name)} ${named.join(", ")}`;
}

export class SqlServerTransaction extends Tables<SqlServerSession> implements Transaction {
  readonly #catalog: CatalogCache;
  readonly #moved: MovedIdentities;
  readonly #skipped: SkippedTriggers;
  /** The catalog from before triggers were taken away, so that no cache ever holds one without them. */
  #pinned?: readonly Table[];

  constructor(session: SqlServerSession, catalog: CatalogCache, moved: MovedIdentities) {
    super(session);
    this.#catalog = catalog;
    this.#moved = moved;
    this.#skipped = new SkippedTriggers(session);
  }

  /** Its connection, once no other could read the tables that it has locked. */
  soleReader(): SqlServerSession | undefined {
    return this.session.locksSchema ? this.session : undefined;
  }

  /** Notes are locked by name. The range lock for a missing one would reach into another link's, and deadlock with it. */
  override lookup(projection: Projection, keys: readonly Key[], options?: LookupOptions): Chunks<[number, Row]> {
    if (!options?.lock || !sameName(projection.table.name, NOTES.name)) return super.lookup(projection, keys, options);
    return this.#lockedNotes(keys, super.lookup(projection, keys));
  }

  async *#lockedNotes(keys: readonly Key[], notes: Chunks<[number, Row]>): Chunks<[number, Row]> {
    await this.#lock(keys.map((key) => `note ${JSON.stringify(key)}`));
    yield* notes;
  }

  async #lock(names: readonly string[]): Promise<void> {
    const [[[granted = 0] = []] = []] = await this.session.batch(namedLocks(names.toSorted(), true));
    if (Number(granted) >= 0) return;
    throw new Transient({
      code: "database-unavailable",
      cause: "Another link's transaction holds a lock that this one needs.",
      remedy: "Nothing is needed: the link tries again.",
    });
  }

  async catalog(current: readonly TableName[]): Promise<readonly Table[]> {
    return this.#pinned ?? this.#catalog.read(this.session, current);
  }

  protected override admit({ table }: Projection): Promise<void> {
    return this.#catalog.admit(this.session, table.name);
  }

  foresee(tables: readonly TableName[]): Promise<void> {
    return this.session.foresee(tables.map(dialect.table));
  }

  override async upsert(projection: Projection, rows: readonly Row[]): Promise<void> {
    if (isBookkeeping(projection)) return this.session.deferring(() => super.upsert(projection, rows));
    await super.upsert(projection, rows);
    // A refusal must come from the write that met it.
    if (rows.length > 0) await this.session.flush();
  }

  override insert(projection: Projection, rows: readonly Row[]): Promise<void> {
    return this.#deferOwn(projection, () => super.insert(projection, rows));
  }

  override update(projection: Projection, rows: readonly Row[]): Promise<void> {
    return this.#deferOwn(projection, () => super.update(projection, rows));
  }

  override delete(projection: Projection, keys: readonly Key[]): Promise<void> {
    return this.#deferOwn(projection, () => super.delete(projection, keys));
  }

  #deferOwn(projection: Projection, write: () => Promise<void>): Promise<void> {
    return isBookkeeping(projection) ? this.session.deferring(write) : write();
  }

  /** One row's share a round trip with the INSERT, unless a trigger could end the transaction between them and go on. */
  protected override async updateDiffering(
    projection: Projection,
    statements: readonly string[],
    parameters: Parameters,
  ): Promise<void> {
    const isOneRow = staged(0) in parameters;
    if (!isOneRow || projection.table.triggers?.length)
      return super.updateDiffering(projection, statements, parameters);
    for (const sql of statements) await this.session.executeWithNext(sql, parameters);
  }

  protected override async insertStaged(projection: Projection, sql: string, rows: Stage): Promise<void> {
    const insert = (): Promise<void> => super.insertStaged(projection, sql, rows);
    const position = projection.columns.findIndex(({ identity }) => identity);
    const column = projection.columns[position];
    if (!projection.keepsIdentity || !column) return insert();
    const found = await collect(
      this.session.select({ ...rows, select: [{ sql: staged(position), type: column.type }] }),
    );
    if (found.length === 0) return;
    const ids = found.flatMap(([id]) => (id == null ? [] : BigInt(textOf(id))));
    await this.#moved.keep(this.session, projection.table, ids, projection.keepsIdentity === "onceUsed", insert);
  }

  /** In pages, or the DELETE would lock a table that every link uses. */
  override forgetSeen(scan: string): Promise<void> {
    const rest = `FROM ${dialect.table(SEEN.name)} WHERE scan = @rowferry_scan AND digest > @after`;
    const page = `SELECT TOP (${dialect.rowsPerStatement}) digest ${rest} ORDER BY digest`;
    return this.session.execute(
      `DECLARE @after varbinary(32) = 0x00, @through varbinary(32);
      WHILE @after IS NOT NULL
      BEGIN
        SET @through = (SELECT TOP (1) digest FROM (${page}) AS page ORDER BY digest DESC);
        DELETE ${rest} AND digest <= @through;
        SET @after = @through;
      END`,
      scanParameter(scan),
    );
  }

  rowsChanged(): number {
    return this.session.rowsChanged;
  }

  async attempt(work: () => Promise<void>): Promise<Refused | undefined> {
    await this.session.batch("SAVE TRANSACTION attempt");
    try {
      await work();
      return undefined;
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      // This fails when the error has rolled back or doomed the transaction, as one in a trigger does.
      await this.session.rollBackTo("attempt").catch(() => Promise.reject(error));
      await this.#moved.restoreAll(this.session);
      return error;
    }
  }

  replay(replayed: Replayed): Promise<void> {
    return replay(this.session, replayed);
  }

  async withoutTriggers<T>(triggers: readonly TriggerName[], work: () => Promise<T>): Promise<T> {
    if (triggers.length === 0) return work();
    const outer = this.#pinned;
    this.#pinned = await this.catalog([]);
    try {
      return await this.#skipped.during(triggers, work);
    } finally {
      this.#pinned = outer;
    }
  }

  async suspend(foreignKeys: readonly ForeignKey[]): Promise<ForeignKey[]> {
    await this.#alter(foreignKeys, () => "NOCHECK");
    return [...foreignKeys];
  }

  /** WITH CHECK makes the server check every row and trust the key again. */
  resume(foreignKeys: readonly ForeignKey[]): Promise<void> {
    return this.#alter(foreignKeys, ({ untrusted }) => (untrusted ? "CHECK" : "WITH CHECK CHECK"));
  }

  async #alter(foreignKeys: readonly ForeignKey[], how: (key: ForeignKey) => string): Promise<void> {
    for (const key of foreignKeys) {
      await this.session.expectSchemaLock();
      await this.session.batch(`ALTER TABLE ${dialect.table(key.child)} ${how(key)} CONSTRAINT ${quote(key.name)}`);
    }
  }

  async identities(columns: readonly Numbered[]): Promise<(IdentityState | undefined)[]> {
    return readIdentities(this.session, columns);
  }

  /** A shared table lock holds off inserts but no reader. Two holders of one would deadlock, so they go in turn. */
  async nextIdentity(table: Table): Promise<bigint> {
    await this.#lock([`ids ${formatName(table.name)}`]);
    const name = dialect.table(table.name);
    const column = quote(table.columns.find(({ identity }) => identity)?.name ?? "");
    const [[[highest] = []] = [], [[current] = []] = []] = await this.session.batch(`
      SELECT CAST(MAX(${column}) AS bigint) FROM ${name} WITH (TABLOCK, HOLDLOCK);
      SELECT CAST(IDENT_CURRENT(${literal(name)}) AS bigint)`);
    const [stored, issued] = [BigInt(`${highest ?? 0}`), BigInt(`${current ?? 0}`)];
    return (stored > issued ? stored : issued) + 1n;
  }

  reserveIds(table: Table, highest: bigint): Promise<void> {
    return reserveIds(this.session, table, highest);
  }

  advanceIdentity(numbered: Numbered, past: bigint): Promise<void> {
    return advanceIdentity(this.session, numbered, past);
  }

  async createIndex(table: TableName, index: NamedIndex): Promise<void> {
    await this.session.expectSchemaLock();
    await this.session.batch(createIndex(table, index));
  }

  async call(procedure: Projection, given: readonly Row[]): Promise<void> {
    const columns = parametersOf(procedure);
    const rows = given.map((row) => [...row, ...(procedure.added ?? []).map(({ value }) => value)]);
    const sql = callSql(procedure);
    await checkRows(this.session, columns, rows);
    for (const row of rows) {
      const parameters = columns.map(({ type }, i) => [staged(i), { type, value: row[i] ?? null }]);
      await this.session.execute(sql, Object.fromEntries(parameters));
    }
  }

  /** The procedure may take the table's name, and gives the id in an OUTPUT parameter or as its return value. */
  async drawIds(procedure: Table, table: TableName, count: number): Promise<Value[]> {
    const output = procedure.columns.find(({ identity }) => identity);
    const input = procedure.columns.find(({ identity }) => !identity);
    const named = [input && `@${input.name} = ${literal(table.name)}`, output && `@${output.name} = @id OUTPUT`].filter(
      Boolean,
    );
    const draw = `SET @id = NULL; EXEC ${output ? "" : "@id = "}${dialect.table(procedure.name)} ${named.join(", ")}; SELECT @id;\n`;
    const ids: Value[] = [];
    while (ids.length < count) {
      const draws = Math.min(DRAWS_PER_BATCH, count - ids.length);
      const answers = await this.session.batch(
        `DECLARE @id ${output ? declareType(output.type) : "int"};\n${draw.repeat(draws)}`,
      );
      const drawn = answers.map((rows) => `${rows[0]?.[0]}`);
      if (drawn.length !== draws || drawn.some((id) => !/^[1-9]\d*$/.test(id))) {
        throw new Refused({
          code: "procedure-unusable",
          cause: `${formatName(procedure.name)} did not hand out a positive id for ${table.name}.`,
          remedy: "Make it return the id, or set an OUTPUT parameter, and select nothing; then run `rowferry replay`.",
        });
      }
      ids.push(...drawn.map(integerValue));
    }
    return ids;
  }
}
