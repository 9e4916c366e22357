/** The `Snapshot` port on SQL Server, under snapshot isolation. */

import { mapChunks } from "../model/chunks.ts";
import type {
  AuditEntry,
  Chunks,
  IdentityState,
  Method,
  Numbered,
  Projection,
  Snapshot,
  Tracked,
  TrackingStats,
  UserLog,
} from "../model/database.ts";
import { Refused } from "../model/errors.ts";
import type { TableName } from "../model/names.ts";
import { BYTES } from "../model/own-tables.ts";
import type { Table } from "../model/schema.ts";
import type { Key, Row, Value } from "../model/values.ts";
import type { Query } from "../sql/dialect.ts";
import { toAuditEntry, toChanges } from "../sql/log-rows.ts";
import type { KeyQueries } from "../sql/moves.ts";
import { withFollowers } from "../sql/moves.ts";
import { changesQuery, integer, respelledQuery, text } from "../sql/queries.ts";
import { rekeyedRows } from "../sql/rekeyed.ts";
import { Tables } from "../sql/tables.ts";
import { openUserLog } from "../sql/user-log.ts";
import type { CatalogCache } from "./catalog-cache.ts";
import type { Later } from "./deferred.ts";
import { dialect, literal } from "./dialect.ts";
import { readIdentities } from "./identities.ts";
import { keyEvents, stampsOf } from "./log-keys.ts";
import { askRowCounts } from "./row-counts.ts";
import type { SqlServerSession } from "./session.ts";
import { logged, loggedKey, loggedKeys, TRACKING, type TrackingState } from "./tracking.ts";

/** More changes than this get a plan of their own. If that plan were kept, every tick would scan the table. */
const USUAL_CHANGES = 1_000;

/** To count a slice may read the whole table, which a load's progress is worth only up to this size. */
const MOST_COUNTED = 1_000_000;

/** A table and its parent may each have a method of its own. */
const KEYS: KeyQueries = {
  changed: (table) => TRACKING[table.method].changed(table),
  moved: (table) => TRACKING[table.method].moved(table),
};

export const changesOf = (table: Tracked): Query =>
  changesQuery(
    dialect,
    table.projection,
    table.follows ? withFollowers(dialect, KEYS, table, KEYS.changed(table)) : KEYS.changed(table),
  );

export class SqlServerSnapshot extends Tables<SqlServerSession> implements Snapshot {
  readonly openRowversion?: Value;
  readonly #catalog: CatalogCache;
  readonly #committed: SqlServerSession;
  /** The tables that `trackingStats` found to have many changes. */
  readonly #busy = new Set<Table>();

  /** Where `session` is a writer's, `committed` reads the trigger log without that writer's entries. */
  constructor(session: SqlServerSession, catalog: CatalogCache, openRowversion?: Value, committed = session) {
    super(session);
    this.#catalog = catalog;
    this.#committed = committed;
    this.openRowversion = openRowversion;
  }

  catalog(current: readonly TableName[]): Promise<readonly Table[]> {
    return this.#catalog.read(this.session, current);
  }

  async identities(columns: readonly Numbered[]): Promise<(IdentityState | undefined)[]> {
    return readIdentities(this.session, columns);
  }

  async foreseeReads(reads: () => Promise<unknown>): Promise<void> {
    // A writer's session may change the rows after they were read.
    if (this.session === this.#committed) await this.session.foreseenQueries.rehearse(reads);
  }

  protected override admit({ table }: Projection): Promise<void> {
    return this.#catalog.admit(this.session, table.name);
  }

  /** Takes a fixed number of round trips, however many tables there are. */
  async trackingStats(tables: readonly Tracked[]): Promise<TrackingStats[]> {
    for (const { projection } of tables) await this.admit(projection);
    const [unlogged] = await this.#catalog.triggerProblems(this.session, tables);
    if (unlogged) throw new Refused(unlogged);

    const byMethod = (method: Method): Tracked[] => tables.filter((table) => table.method === method);
    const [tracked, triggered] = [byMethod("changeTracking"), byMethod("trigger")];
    // CHANGETABLE fails on a table that is not tracked, so that is asked first. The log can be counted whatever its state.
    const states = await (await this.#askStates("changeTracking", tracked))();
    const hasChanged = (table: Tracked): boolean =>
      states.get(table)?.incarnation !== undefined && states.get(table)?.version !== table.since;
    const logStates = await this.#askStates("trigger", triggered);
    const canCount = ({ since }: Tracked): boolean => since !== undefined;
    const trackedCounts = await TRACKING.changeTracking.counts(
      this.session,
      tracked.filter(hasChanged).filter(canCount),
    );
    const logCounts = await TRACKING.trigger.counts(this.session, triggered.filter(canCount));
    const rowCounts = await askRowCounts(this.session, tables);
    for (const [table, state] of await logStates()) states.set(table, state);
    const counts = new Map([...(await trackedCounts()), ...(await logCounts())]);
    for (const [table, { incarnation }] of states) if (incarnation === undefined) counts.delete(table);

    const rows = await rowCounts(tables.map((table) => (counts.get(table)?.inserted ?? 0) + 1));
    return tables.map((table, i) => {
      const { changed = 0, inserted = 0, lost = 0, written } = counts.get(table) ?? {};
      if (changed > USUAL_CHANGES) this.#busy.add(table.projection.table);
      const state = states.get(table) as TrackingState;
      const oldest = lost > 0 ? state.version + 1 : state.oldest;
      return { ...state, oldest, changed, inserted, written, rows: rows[i] ?? 0 };
    });
  }

  async #askStates(method: Method, tables: readonly Tracked[]): Promise<Later<Map<Tracked, TrackingState>>> {
    const states = tables.length > 0 ? await TRACKING[method].states(this.session, tables) : async () => [];
    return async () => new Map((await states()).map((state, i) => [tables[i] as Tracked, state]));
  }

  async *changes(table: Tracked): Chunks<[Key, Row | undefined]> {
    // The reader checks the table's shape afterwards. A snapshot fails on a table that is altered while it is open.
    await this.session.foresee([dialect.table(table.projection.table.name)]);
    const query = { ...changesOf(table), unusual: this.#busy.has(table.projection.table) };
    yield* toChanges(table.projection, this.session.select(query));
  }

  async *respelled(table: Tracked): Chunks<Key> {
    if (table.method !== "trigger" || !table.projection.key.some(({ type }) => type.collation)) return;
    yield* this.session.select(respelledQuery(dialect, table.projection, `SELECT ${loggedKeys(table)}`));
  }

  async rekeyed(table: Tracked, everyKey?: boolean): Promise<[from: Key, to: Key][]> {
    if (table.method !== "trigger" || table.since === undefined) return [];
    return rekeyedRows(this, table.projection, () => keyEvents(this.session, table), everyKey);
  }

  async insertedAt(table: Tracked, keys: readonly Key[]): Promise<(string | undefined)[]> {
    if (table.method !== "trigger") return keys.map(() => undefined);
    const inserts = `${TRACKING.trigger.stamps(table)} AND operation = 'I'`;
    return (await stampsOf(this.#committed, table, keys, inserts)).map((times) => times.at(-1));
  }

  changeStamps(table: Tracked, keys: readonly Key[], ofInserts?: boolean): Promise<string[][]> {
    // CHANGETABLE needs the table's schema, and lists only committed changes on any connection.
    const session = table.method === "trigger" ? this.#committed : this.session;
    return stampsOf(session, table, keys, TRACKING[table.method].stamps(table, ofInserts));
  }

  audit(table: Tracked): Chunks<AuditEntry> {
    const select = [
      ...["old_bytes", "new_bytes"].map((sql) => ({ sql, type: BYTES })),
      integer("sequence"),
      ...[
        "CAST(operation AS nvarchar(1))",
        "column_name",
        "old_text",
        "new_text",
        "changed_by",
        "CAST(changed_at AS nvarchar(30))",
      ].map(text),
      ...table.projection.key.map((column, i) => ({ sql: loggedKey(table, "history", column, i), type: column.type })),
    ];
    const rows = this.session.select({ select, from: logged(table, "history") });
    return mapChunks(
      rows,
      ([oldBytes, newBytes, sequence = null, operation = null, column = null, before, after, ...rest]) =>
        toAuditEntry([sequence, operation, column, before ?? oldBytes ?? null, after ?? newBytes ?? null, ...rest]),
    );
  }

  log(query: string): Promise<UserLog> {
    return openUserLog(this.session, query);
  }

  async estimateRows(projection: Projection): Promise<number | undefined> {
    const id = `OBJECT_ID(${literal(dialect.table(projection.table.name))})`;
    const [[[rows] = []] = []] = await this.session.batch(
      `SELECT SUM(rows) FROM sys.partitions WHERE object_id = ${id} AND index_id < 2`,
    );
    const whole = Number(rows) || undefined;
    if (!projection.where || !whole) return whole;
    return whole <= MOST_COUNTED ? this.countRows(projection) : undefined;
  }

  writeRestoreMarker(projection: Projection, row: Row): Promise<void> {
    return this.insert(projection, [row]);
  }
}
