/** Decides when the catalog must be read again, and whether a table in it may be used. */

import type { Tracked } from "../model/database.ts";
import { type Problem, Refused } from "../model/errors.ts";
import { formatName, sameName, type TableName } from "../model/names.ts";
import type { ColumnType, Table } from "../model/schema.ts";
import { MAY_UNMASK, readCatalog } from "./catalog.ts";
import { SIGNATURE, signatureOf } from "./catalog-signature.ts";
import type { Later } from "./deferred.ts";
import { dialect, literal } from "./dialect.ts";
import { isLockTimeout } from "./errors.ts";
import { rowFilterProblem } from "./row-security.ts";
import type { SqlServerSession } from "./session.ts";
import { agree } from "./shapes.ts";
import { kindProblem, readTraits, type Traits, triggerProblems } from "./traits.ts";
import { ignoresCase } from "./types.ts";
import type { Cell } from "./values.ts";

/** Added tables, indexes and keys are noticed within this time; a table's own columns before each use. */
const FRESH_MS = 60_000;

/**
 * Policies, masks and triggers change what is read or written but no table's shape, so every transaction asks.
 * NOLOCK keeps that from waiting for anyone's open DDL. An uncommitted change only makes the catalog be read again.
 */
const INTERCEPTORS = `SELECT object_id, modify_date FROM sys.objects WITH (NOLOCK) WHERE type = 'SP' ORDER BY object_id;
SELECT c.object_id, c.column_id, ${MAY_UNMASK} FROM sys.columns AS c WITH (NOLOCK) WHERE c.is_masked = 1 ORDER BY c.object_id, c.column_id;
SELECT object_id FROM sys.triggers WITH (NOLOCK) WHERE is_disabled = 0 ORDER BY object_id`;

const DEFAULT_COLLATION = "SELECT CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS nvarchar(128))";

/** Keeps the catalog between batches, since its views are slow to query. */
export class CatalogCache {
  #tables: readonly Table[] = [];
  #readAt = -Infinity;
  #traits: ReadonlyMap<string, Traits> = new Map();
  #interceptors = "";
  #collation?: string;
  #signature?: string;
  /** How often the catalog has been doubted, and how many of those doubts are known to be unfounded. */
  #doubts = 0;
  #allayed = 0;
  /** For each transaction, the interceptors that it found, and the tables that it has been admitted to. */
  readonly #seen = new WeakMap<SqlServerSession, Later<Cell[][][]>>();
  readonly #admitted = new WeakMap<SqlServerSession, Set<string>>();
  readonly #procedures = new Set<string>();
  readonly #shapes = new Map<string, string>();

  get foreignKeyNames(): string[] {
    return this.#tables.flatMap(({ foreignKeys }) => foreignKeys.map(({ name }) => name));
  }

  forget(): void {
    this.#readAt = -Infinity;
  }

  /** The next read compares the catalog's signature first. */
  doubt(): void {
    this.#doubts++;
  }

  /** Whether there is a catalog that a doubt could spare. */
  get isHeld(): boolean {
    return this.#readAt > -Infinity;
  }

  /** Compares the signature now, so that the next read need not. */
  async settleDoubts(session: SqlServerSession): Promise<void> {
    const doubts = this.#doubts;
    this.#compare(await session.batch(SIGNATURE), doubts);
  }

  #compare([found]: Cell[][][], doubts: number): void {
    const signature = signatureOf(found);
    if (signature !== undefined && signature === this.#signature) this.#allayed = doubts;
    else this.forget();
  }

  async read(session: SqlServerSession, current: readonly TableName[]): Promise<readonly Table[]> {
    const found = await (await this.foresee(session))();
    const isIntact = this.isHeld && JSON.stringify(found) === this.#interceptors;
    if (isIntact && performance.now() - this.#readAt >= FRESH_MS) {
      try {
        return await session.briefly(() => this.#refresh(session, found));
      } catch (error) {
        // Someone's open DDL locks the catalog's views. Age alone is no reason to wait for it.
        if (!isLockTimeout(error)) throw error;
        if (this.isHeld) this.#readAt = performance.now();
      }
    }
    return isIntact && (await this.#unchanged(session, current)) ? this.#tables : this.#refresh(session, found);
  }

  /** Asks a transaction's first question, which gives the interceptors, and forgets a doubted catalog that has changed. */
  async foresee(session: SqlServerSession): Promise<Later<Cell[][][]>> {
    const asked = this.#seen.get(session);
    if (asked) return asked;
    const doubts = this.#doubts;
    const interceptors = await session.ask(INTERCEPTORS);
    let signed = doubts > this.#allayed ? await session.ask(SIGNATURE) : undefined;
    const look = async (): Promise<Cell[][][]> => {
      if (signed) this.#compare(await signed(), doubts);
      signed = undefined;
      return interceptors();
    };
    this.#seen.set(session, look);
    return look;
  }

  async #refresh(session: SqlServerSession, found: Cell[][][]): Promise<readonly Table[]> {
    const interceptors = JSON.stringify(found);
    const [startedAt, doubts] = [performance.now(), this.#doubts];
    // The signature comes first, so that a change during the read makes it differ next time.
    const [[[collation] = []] = [], signature] = await session.batch(`${DEFAULT_COLLATION};\n${SIGNATURE}`);
    const tables = await readCatalog(session, this.#procedures);
    const traits = await readTraits(session, Boolean(found[0]?.length));
    [this.#signature, this.#allayed] = [signatureOf(signature), doubts];
    this.#collation = typeof collation === "string" ? collation : undefined;
    [this.#tables, this.#traits, this.#interceptors, this.#readAt] = [tables, traits, interceptors, startedAt];
    return tables;
  }

  /** As of the last read. */
  readonly traitsOf = (name: TableName): Traits => this.#traits.get(formatName(name)) ?? {};

  /** A new column's type as the catalog will list it, so that the next link of a chain can be planned on it. */
  collated(type: ColumnType): ColumnType {
    const collation = this.#collation;
    if (!collation || type.collation || !type.native.endsWith("char")) return type;
    return { ...type, collation, ignoresCase: ignoresCase(collation) };
  }

  /** Why this login cannot read and write the table faithfully. */
  async problemWith(session: SqlServerSession, name: TableName): Promise<Problem | undefined> {
    const traits = this.traitsOf(name);
    const table = this.#tables.find((listed) => sameName(listed.name, name));
    if (table?.view) return staleViewProblem(session, table);
    return (
      kindProblem(name, traits) ??
      (table && traits.rowFilter && (await rowFilterProblem(session, table, traits.rowFilter)))
    );
  }

  /** Throws what `problemWith` finds, asking once in each transaction. */
  async admit(session: SqlServerSession, name: TableName): Promise<void> {
    const admitted = this.#admitted.get(session) ?? new Set();
    if (admitted.has(formatName(name))) return;
    const problem = await this.problemWith(session, name);
    if (problem) throw new Refused(problem);
    this.#admitted.set(session, admitted.add(formatName(name)));
  }

  triggerProblems(session: SqlServerSession, tracked: readonly Tracked[]): Promise<Problem[]> {
    const names = tracked.filter(({ method }) => method === "trigger").map(({ projection }) => projection.table.name);
    return triggerProblems(session, names, this.#tables, this.traitsOf);
  }

  /** A table's first shape is checked against the listing; later ones against the one before. */
  async #unchanged(session: SqlServerSession, names: readonly TableName[]): Promise<boolean> {
    if (names.length === 0) return true;
    const listed = new Map(this.#tables.map((table) => [formatName(table.name), table]));
    // A table that is not listed may not exist, as where a procedure takes its rows, and asking for its shape would fail.
    if (!names.every((name) => listed.has(formatName(name)))) return false;
    const shapes = await session.shapes(names.map(dialect.table));
    const verdicts = names.map((name, i) => {
      const id = formatName(name);
      const [before, now] = [this.#shapes.get(id), JSON.stringify(shapes[i])];
      this.#shapes.set(id, now);
      return before === undefined ? agree(shapes[i] ?? [], listed.get(id)?.columns ?? []) : before === now;
    });
    return verdicts.every(Boolean);
  }
}

/** The catalog has a view's columns as they were when it was made. A value would be cut to fit the old type. */
async function staleViewProblem(session: SqlServerSession, { name, columns }: Table): Promise<Problem | undefined> {
  if (agree(await session.shape(dialect.table(name)), columns)) return undefined;
  return {
    code: "schema-changed",
    table: formatName(name),
    cause: "The view's tables have changed since it was made, and the catalog still has its old columns.",
    remedy: `Run EXEC sp_refreshview ${literal(dialect.table(name))}.`,
  };
}
