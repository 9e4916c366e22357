/** The port through which the sync reads and writes a database: snapshots, transactions and tracked changes. */
import type { NamedIndex } from "./details.ts";
import type { Engine } from "./engine.ts";
import type { Refused } from "./errors.ts";
import type { Installer } from "./installer.ts";
import type { TableName } from "./names.ts";
import type { Method, Projection, Tracked } from "./projection.ts";
import type { Replayed } from "./replayed.ts";
import type { Column, ForeignKey, Table, TriggerName } from "./schema.ts";
import type { TypeMapping } from "./type-mapping.ts";
import type { Key, Row, Value } from "./values.ts";

export type { Filter, Method, Projection, Reference, Tracked } from "./projection.ts";

export interface Range {
  readonly after?: Key;
  readonly from?: Key;
  readonly through?: Key;
  readonly limit?: number;
  readonly descending?: boolean;
  /** Only rows that `markSeen` has not recorded under this name. */
  readonly unseenBy?: string;
}

/** The keys after one and through another. An end that is absent is open. */
export type KeyRange = Pick<Range, "after" | "through">;

export interface LookupOptions extends Pick<Range, "unseenBy"> {
  /** No other transaction may change or insert these keys until the commit. A note's lock binds only those who ask for it. */
  readonly lock?: boolean;
  /** The key that `markSeen` recorded, where rows are looked up by another. */
  readonly seenKey?: readonly Column[];
}

/** Rows in chunks of at most about one part. A stream must be read to its end before its session is used again. */
export type Chunks<T = Row> = AsyncIterable<T[]>;

/** How far an identity or a sequence has got. */
export interface IdentityState {
  /** No value beyond this one has been handed out. Absent if none has. */
  readonly last?: bigint;
  readonly start: bigint;
  readonly step: bigint;
}

/** A column with an `identity` or a `sequence`. */
export interface Numbered {
  readonly table: Table;
  readonly column: Column;
}

export interface Reader {
  /** Each column's present state, whatever the isolation level. Undefined for a column that may repeat a value. */
  identities(columns: readonly Numbered[]): Promise<(IdentityState | undefined)[]>;
  /** All tables and views. The list may be cached, but has the present columns of the tables in `current`. */
  catalog(current: readonly TableName[]): Promise<readonly Table[]>;
  /** In key order, NULL first. */
  scan(projection: Projection, range?: Range): Chunks;
  /** Each row that matches a key, after that key's position. A key that the column could not hold matches nothing. */
  lookup(projection: Projection, keys: readonly Key[], options?: LookupOptions): Chunks<[number, Row]>;
  /** The positions of the keys that are recorded as seen by this scan, byte for byte. Their rows need not exist. */
  seenAmong(projection: Projection, scan: string, keys: readonly Key[]): Promise<number[]>;
  /** Every `step`th key of a range, in order. */
  boundaries(projection: Projection, range: KeyRange & { readonly limit: number }, step: number): Promise<Key[]>;
  /**
   * Hashes the rows after one key and through the first of `ends`, then those through the next, and so on; the last end
   * may be open. No row leaves the database. Within one engine, equal hashes mean rows that are the same to the byte.
   */
  hashRanges(projection: Projection, after: Key | undefined, ends: readonly (Key | undefined)[]): Promise<string[]>;
}

/** The hash of a range without rows. */
export const NO_ROWS = "0";

export interface TrackingStats {
  /** The version that this snapshot is at. */
  readonly version: number;
  /** Changes after an older version are no longer all there. */
  readonly oldest: number;
  /** Differs once tracking has been interrupted; absent while it is off. */
  readonly incarnation?: string;
  /** Upper bounds on the keys changed and on the rows inserted. */
  readonly changed: number;
  readonly inserted: number;
  /** In a trigger log: at least one for each time that a statement has inserted, changed or deleted a row. */
  readonly written?: number;
  /** The table's rows, counted no further than `inserted + 1`. */
  readonly rows: number;
  /** Where columns have no ids: a count that rises with the application's migrations. */
  readonly alterations?: number;
  /** Where columns have no ids: the table's last columns, if they may have been dropped and added again since. */
  readonly refilled?: readonly string[];
}

/** One column of one change, as the history triggers record it. */
export interface AuditEntry {
  /** Orders the changes of one row. */
  readonly sequence: number;
  readonly operation: "insert" | "update" | "delete";
  readonly key: Key;
  readonly column: string;
  readonly old: string | null;
  readonly new: string | null;
  readonly user: string | null;
  readonly at: string;
}

/** A row of a user's own log. A field is absent when the query does not return it. */
export interface LogEntry {
  readonly id: number;
  readonly table: string | null;
  readonly key: Value;
  readonly column?: string | null;
  readonly value?: Value;
  readonly old?: Value;
  readonly user?: string | null;
  readonly at?: string | null;
}

export interface UserLog {
  /** The names of the columns that the query returns, in lower case. */
  readonly fields: readonly string[];
  /** Undefined for an empty log. */
  bounds(): Promise<{ readonly first: number; readonly last: number } | undefined>;
  /** How many entries each inclusive range of ids has. */
  count(ranges: readonly (readonly [number, number])[]): Promise<number[]>;
  /** The first entries from an id on, in order. */
  entries(first: number, limit: number): Chunks<LogEntry>;
}

/** One consistent state of a source. */
export interface Snapshot extends Reader {
  /**
   * Says which small reads will follow, where an engine can save their round trips by knowing. It may call `reads`, whose
   * scans and lookups then find nothing, so that must have no other effect.
   */
  foreseeReads?(reads: () => Promise<unknown>): Promise<void>;
  trackingStats(tables: readonly Tracked[]): Promise<TrackingStats[]>;
  /** Each changed key, with its present row unless that is gone or outside the projection, whose columns hold the key. */
  changes(table: Tracked): Chunks<[Key, Row | undefined]>;
  /** Logged text keys that no row now has byte for byte, such as `ab` once that row's key has become `Ab`. */
  respelled(table: Tracked): Chunks<Key>;
  /**
   * Rows that an UPDATE may have given another key since `table.since`: `from` is gone, and `to` exists and was not
   * inserted. A pair is true if the target has `from` and lacks `to`. Where several such pairs have the same `to`, only
   * the first is true. At most 10,000, and none where the log cannot tell. With `everyKey`, each key that a row has had
   * since then is a `from`, even if the row is newer.
   */
  rekeyed(table: Tracked, everyKey?: boolean): Promise<[from: Key, to: Key][]>;
  /**
   * For each key, a token of its latest INSERT since the table's version, if any. A restored backup has the same token
   * for the same insert, and another insert has another. Undefined where the log has none, or cannot tell.
   */
  insertedAt(table: Tracked, keys: readonly Key[]): Promise<(string | undefined)[]>;
  /**
   * For each key, a stamp of each of its changes since the table's version, oldest first. A trigger log's begin with the
   * time, and sort as text. Change Tracking has only one: the version of the last change or, with `ofInserts`, that of
   * the insert of a row that is new.
   */
  changeStamps(table: Tracked, keys: readonly Key[], ofInserts?: boolean): Promise<string[][]>;
  audit(table: Tracked): Chunks<AuditEntry>;
  log(query: string): Promise<UserLog>;
  /** About how many rows its filter admits, where that is cheap to learn. */
  estimateRows(projection: Projection): Promise<number | undefined>;
  /** The lowest rowversion that a transaction still open when the snapshot began may commit. */
  readonly openRowversion?: Value;
  /** Inserts a row, as the snapshot's last act and on its connection: a backup with the row has all that was read. */
  writeRestoreMarker(projection: Projection, row: Row): Promise<void>;
}

/** Every write is exact or throws `Refused`, and stays inside the projection's `where`. */
export interface Transaction extends Reader {
  /** Says which tables `catalog` will be asked for, where an engine can save a round trip by knowing. */
  foresee?(tables: readonly TableName[]): Promise<void>;
  /** Inserts the rows that are missing, updates those that differ, and leaves equal ones untouched. */
  upsert(projection: Projection, rows: readonly Row[]): Promise<void>;
  insert(projection: Projection, rows: readonly Row[]): Promise<void>;
  /** Sets the projection's columns on the rows that have each key; `rows` are the key, then the new values. */
  update(projection: Projection, rows: readonly Row[]): Promise<void>;
  delete(projection: Projection, keys: readonly Key[]): Promise<void>;
  /** Undoes `work` and returns its refusal. Throws instead when the refusal has ended the whole transaction. */
  attempt(work: () => Promise<void>): Promise<Refused | undefined>;
  /** These triggers do not fire for this transaction during `work`. They still fire for every other session. */
  withoutTriggers<T>(triggers: readonly TriggerName[], work: () => Promise<T>): Promise<T>;
  /** Makes one of a trigger's assignments as the trigger would for these changes. */
  replay(replayed: Replayed): Promise<void>;
  /** A running total of the rows that its writes have changed, which no rollback lowers. Triggers add nothing to it. */
  rowsChanged(): number;

  markSeen(projection: Projection, scan: string, keys: readonly Key[]): Promise<void>;
  /** As `markSeen`, but records each key as it is given, whether or not a row has it. */
  addSeen(projection: Projection, scan: string, keys: readonly Key[]): Promise<void>;
  forgetSeen(scan: string): Promise<void>;
  /** Moves the seen keys, or `only` these, from the scan `from` to the scan `to`. Says whether any was moved. */
  moveSeen(from: string, to: string, only?: readonly [Projection, readonly Key[]]): Promise<boolean>;

  /**
   * Stops these keys' checks and cascades until `resume`, past the commit if need be. Needs `WriteOptions.unchecked`.
   * Returns the keys, each marked `untrusted` if rows may have broken it already.
   */
  suspend(foreignKeys: readonly ForeignKey[]): Promise<ForeignKey[]>;
  resume(foreignKeys: readonly ForeignKey[]): Promise<void>;
  /** Rows of the child, read through `projection` without its `where`, whose parent is missing. */
  orphans(foreignKey: ForeignKey, projection: Projection, limit: number): Promise<Row[]>;

  /** The first value that the table's identity has not used. Nobody else can insert until the commit. */
  nextIdentity(table: Table): Promise<bigint>;
  /** From now on the table's identity gives only values above this one. Needs `Access.reseeds`. */
  reserveIds(table: Table, highest: bigint): Promise<void>;
  /** From now on the column is given only values beyond this one. Needs `Access.reseeds` or `sequences`. */
  advanceIdentity(numbered: Numbered, past: bigint): Promise<void>;
  createIndex(table: TableName, index: NamedIndex): Promise<void>;
  /** Calls a procedure once for each row, with the projection's columns and added ones as its parameters. */
  call(procedure: Projection, rows: readonly Row[]): Promise<void>;
  /** Calls a procedure that hands out one id at a time. */
  drawIds(procedure: Table, table: TableName, count: number): Promise<Value[]>;
}

export interface ReadOptions {
  /** Asks for `openRowversion`. */
  readonly rowversions?: boolean;
  /**
   * The caller's own open transaction, whose locks the read must not wait for. Once that has taken a schema lock, the
   * read may see its writes as well, except in `insertedAt` and `changeStamps`.
   */
  readonly within?: Transaction;
}

export interface WriteOptions {
  /** Writers that name the same lock never overlap; the later one gets `BUSY` at once. */
  readonly lock?: string;
  /** Foreign keys will be suspended, which SQLite must know before it begins. */
  readonly unchecked?: boolean;
  /** The application writes to this database too. Where one writer locks out all others, the application goes first. */
  readonly yields?: boolean;
}

export const BUSY = Symbol("busy");

/** Every method throws `Transient` or `Refused`, never a driver's error, whose text may quote values. */
export interface Database {
  readonly engine: Engine;
  readonly types: TypeMapping;
  readonly installer: Installer;

  /** Every table and view, rowferry's own included, read afresh. */
  describe(): Promise<readonly Table[]>;
  /**
   * Transactions that begin after this have the catalog as it is now. It costs little while that is unchanged. The next
   * transaction bears that cost, unless the caller is `ahead` of it and has time to spare.
   */
  recheckCatalog(ahead?: boolean): Promise<void>;
  views(): Promise<TableName[]>;
  /** A stored procedure, as a table whose columns are its parameters. */
  procedure(name: TableName): Promise<Table | undefined>;

  read<T>(work: (snapshot: Snapshot) => Promise<T>, options?: ReadOptions): Promise<T>;
  /** Reads without asking for a snapshot, which the database may not allow. */
  readCommitted<T>(work: (reader: Pick<Snapshot, keyof Reader | "log">) => Promise<T>): Promise<T>;
  /** Commits if `work` returns, and rolls back if it throws. */
  write<T>(work: (transaction: Transaction) => Promise<T>, options?: WriteOptions): Promise<T | typeof BUSY>;

  /** The version of the last change to any table. Undefined where that has none yet, or the method is not installed. */
  latestVersion(method: Method): Promise<number | undefined>;
  /** Gives the trigger log's committed, unstamped rows the next version. */
  stampLog(now: number): Promise<void>;
  /** Removes from the trigger log what is at or below `version`, or was stamped before `before`. */
  pruneLog(version: number, before: number): Promise<void>;

  /** Rewrites a file so that its free space holds no old values. An engine whose files stay on a server lacks it. */
  eraseFreeSpace?(): Promise<void>;

  explain(projection: Projection, role: Tracked | "scan" | "write" | "call"): Explained[];
  close(): Promise<void>;
}

/** A statement, as `rowferry explain` shows it. */
export interface Explained {
  readonly purpose: string;
  readonly sql: string;
}

/** An engine, as the app wires it in. */
export interface Driver {
  readonly engine: Engine;
  /** For the config: what a database's location is, and how to write one. */
  readonly location: { readonly description: string; readonly remedy: string };
  /** Loads the client library only now. With `create`, a missing file reads as empty until `setup` makes it. */
  open(location: string, create: boolean): Promise<Database>;
}
