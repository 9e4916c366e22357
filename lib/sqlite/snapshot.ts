/** The `Snapshot` port on SQLite, which reads changes from the trigger log. */

import { collect, groupBy, mapChunks } from "../model/chunks.ts";
import type {
  AuditEntry,
  Chunks,
  IdentityState,
  Numbered,
  Projection,
  Snapshot,
  Tracked,
  TrackingStats,
  UserLog,
} from "../model/database.ts";
import { formatName } from "../model/names.ts";
import { mentions } from "../model/schema.ts";
import type { Key, Row } from "../model/values.ts";
import { POSITION, type Query, staged } from "../sql/dialect.ts";
import { toAuditEntry, toChanges } from "../sql/log-rows.ts";
import type { KeyQueries } from "../sql/moves.ts";
import { withFollowers } from "../sql/moves.ts";
import { changesQuery, integer, respelledQuery, text } from "../sql/queries.ts";
import { type KeyEvent, rekeyedRows } from "../sql/rekeyed.ts";
import { Tables } from "../sql/tables.ts";
import { gaplessKindsOf, LOG_KEYS, prefixOf, type TrackerKind, trackerOf, triggerPrefix } from "../sql/tracker.ts";
import { openUserLog } from "../sql/user-log.ts";
import { alterations, alterationsAtSetup, mayBeRefilled } from "./alterations.ts";
import { type OwnTrigger, ownTriggers } from "./catalog.ts";
import { dialect } from "./dialect.ts";
import { readIdentities } from "./identities.ts";
import type { SqliteSession } from "./session.ts";
import { coverAll, LOG_TABLE } from "./triggers.ts";

function logged({ projection, since = 0 }: Tracked, purpose: TrackerKind): string {
  return `${LOG_TABLE} WHERE version > ${since} AND tracker = ${trackerOf(projection, purpose)}`;
}

function loggedKeys(table: Tracked, purpose: TrackerKind, collated: boolean): string {
  const keys = table.projection.key.map(
    ({ type }, i) => `${LOG_KEYS[i]}${collated && type.collation ? ` COLLATE ${type.collation}` : ""} AS ${staged(i)}`,
  );
  return `SELECT DISTINCT ${keys.join(", ")} FROM ${logged(table, purpose)}`;
}

function isStagedKey({ key }: Projection): string {
  return key.map(({ type }, i) => `${staged(i)} = ${LOG_KEYS[i]} COLLATE ${type.collation ?? "BINARY"}`).join(" AND ");
}

const KEYS: KeyQueries = {
  changed: (table) => loggedKeys(table, "keys", true),
  moved: (table) => loggedKeys(table, { movedBy: table.movedBy ?? [] }, true),
};

export const changesOf = (table: Tracked): Query =>
  changesQuery(
    dialect,
    table.projection,
    table.follows ? withFollowers(dialect, KEYS, table, KEYS.changed(table)) : KEYS.changed(table),
  );

export class SqliteSnapshot extends Tables<SqliteSession> implements Snapshot {
  readonly catalog: Snapshot["catalog"];

  constructor(session: SqliteSession, catalog: Snapshot["catalog"]) {
    super(session);
    this.catalog = catalog;
  }

  async identities(columns: readonly Numbered[]): Promise<(IdentityState | undefined)[]> {
    return readIdentities(this.session, columns);
  }

  async trackingStats(tables: readonly Tracked[]): Promise<TrackingStats[]> {
    if (tables.length === 0) return [];
    // Pruning always leaves the newest entry, so versions never start again.
    const [{ version, oldest } = { version: 0, oldest: 0 }] = this.session.all<{ version: number; oldest: number }>(
      `SELECT ifnull((SELECT max(version) FROM ${LOG_TABLE}), 0) AS version,
              ifnull((SELECT min(version) - 1 FROM ${LOG_TABLE}), 0) AS oldest`,
    );
    const counts = new Map<string, { changed: number; inserted: number }>();
    for (const since of new Set(tables.map((table) => table.since ?? version))) {
      const sql = `SELECT tracker, count(*) AS changed, sum(operation = 'I') AS inserted
        FROM ${LOG_TABLE} WHERE version > ? GROUP BY tracker`;
      for (const row of this.session.all<{ tracker: number; changed: number; inserted: number }>(sql, since)) {
        counts.set(`${since} ${row.tracker}`, row);
      }
    }
    const installed = groupBy(ownTriggers(this.session), ({ name }) => prefixOf(name));
    const altered = alterations(this.session);

    return tables.map((table): TrackingStats => {
      const { projection, since = version, history } = table;
      const { changed, inserted } = counts.get(`${since} ${trackerOf(projection, "keys")}`) ?? {
        changed: 0,
        inserted: 0,
      };
      const some = `SELECT 1 FROM ${dialect.table(projection.table.name)} LIMIT ${inserted + 1}`;
      const rows = this.session.all<{ n: number }>(`SELECT count(*) AS n FROM (${some})`)[0]?.n ?? 0;
      const triggersOf = (purpose: TrackerKind): OwnTrigger[] =>
        (installed.get(triggerPrefix(trackerOf(projection, purpose))) ?? []).filter(
          (trigger) => formatName(trigger.table) === formatName(projection.table.name),
        );
      const isWorking = (purpose: TrackerKind): boolean =>
        coverAll(
          triggersOf(purpose).map(({ sql }) => sql),
          projection,
          purpose,
        );
      const audited = !history || installed.has(triggerPrefix(trackerOf(projection, "history")));
      const kinds = gaplessKindsOf(table);
      const incarnations = kinds.flatMap(triggersOf).map((trigger) => trigger.incarnation);
      const incarnation = audited && kinds.every(isWorking) ? incarnations.join() : undefined;
      const [trigger] = triggersOf("keys");
      const refilled =
        trigger && table.since !== undefined
          ? mayBeRefilled(
              this.session,
              table,
              altered - (table.alterations ?? alterationsAtSetup(this.session, trigger)),
            )
          : [];
      return {
        version,
        oldest,
        incarnation,
        changed,
        inserted,
        written: changed,
        rows,
        alterations: altered,
        refilled,
      };
    });
  }

  changes(table: Tracked): Chunks<[Key, Row | undefined]> {
    return toChanges(table.projection, this.session.select(changesOf(table)));
  }

  async *respelled(table: Tracked): Chunks<Key> {
    if (!table.projection.key.some(({ type }) => type.collation)) return;
    yield* this.session.select(respelledQuery(dialect, table.projection, loggedKeys(table, "keys", false)));
  }

  /**
   * A change of key logs a 'U' and then a 'D' at one time, and so may an update followed by a delete. Only the target's
   * lack of the new key tells them apart, which proves nothing where an update can bring a row into the `where`.
   */
  async rekeyed({ projection, since }: Tracked, everyKey?: boolean): Promise<[from: Key, to: Key][]> {
    const filtersOn = ({ name }: { name: string }): boolean => mentions(projection.where?.sql ?? "", name);
    const others = projection.table.columns.filter(
      ({ name }) => !projection.key.some((column) => column.name === name),
    );
    if (since === undefined || projection.where?.parent || others.some(filtersOn)) return [];

    const width = projection.key.length;
    const keys = (entry: string): string[] => LOG_KEYS.slice(0, width).map((key) => `${entry}.${key}`);
    const select = ["t.operation", "prior.operation", ...keys("t"), ...keys("prior")].map(text);
    const toEvent = ([operation, prior, ...both]: Row): KeyEvent => {
      const key = both.slice(0, width);
      return operation === "I" ? { to: key } : { from: key, to: prior ? both.slice(width) : undefined };
    };
    const events = (movesOnly: boolean): Chunks<KeyEvent> => {
      const from = `${LOG_TABLE} AS t ${movesOnly ? "CROSS" : "LEFT"} JOIN ${LOG_TABLE} AS prior
        ON prior.version = t.version - 1 AND prior.tracker = t.tracker AND prior.changed_at = t.changed_at
          AND prior.operation = 'U' AND t.operation = 'D'
        WHERE t.version > ${since} AND t.tracker = ${trackerOf(projection, "keys")} AND t.operation <> 'U' ORDER BY t.version`;
      return mapChunks(this.session.select({ select, from }), toEvent);
    };
    return rekeyedRows(this, projection, events, everyKey);
  }

  async insertedAt(table: Tracked, keys: readonly Key[]): Promise<(string | undefined)[]> {
    const { projection } = table;
    const tokens: (string | undefined)[] = keys.map(() => undefined);
    if (keys.length === 0) return tokens;
    const stage = await this.session.stage(projection.key, keys, "match");
    const rows = this.session.select({
      select: [integer(POSITION), text("version || ' ' || changed_at")],
      from: `(SELECT * FROM ${logged(table, "keys")}) CROSS JOIN ${stage.from}
        WHERE operation = 'I' AND ${isStagedKey(projection)} ORDER BY version`,
    });
    for (const [position, token] of await collect(rows)) tokens[Number(position)] = `${token}`;
    return tokens;
  }

  async changeStamps(table: Tracked, keys: readonly Key[]): Promise<string[][]> {
    const stamps = keys.map((): string[] => []);
    if (keys.length === 0) return stamps;
    const stage = await this.session.stage(table.projection.key, keys, "match");
    const rows = this.session.select({
      select: [integer(POSITION), text("printf('%s %019d', changed_at, version)")],
      from: `(SELECT * FROM ${logged(table, "keys")}) CROSS JOIN ${stage.from}
        WHERE ${isStagedKey(table.projection)} ORDER BY version`,
    });
    for await (const chunk of rows) for (const [position, stamp] of chunk) stamps[Number(position)]?.push(`${stamp}`);
    return stamps;
  }

  audit(table: Tracked): Chunks<AuditEntry> {
    const columns = ["version", "operation", "column_name", "old_value", "new_value", "NULL", "changed_at"];
    const select = [...columns, ...LOG_KEYS.slice(0, table.projection.key.length)].map(text);
    return mapChunks(
      this.session.select({ select, from: `${logged(table, "history")} ORDER BY version` }),
      toAuditEntry,
    );
  }

  log(query: string): Promise<UserLog> {
    return openUserLog(this.session, query);
  }

  estimateRows(projection: Projection): Promise<number> {
    return this.countRows(projection);
  }

  async writeRestoreMarker(projection: Projection, row: Row): Promise<void> {
    // A snapshot that others have written past cannot write, so this takes a transaction of its own.
    await this.session.runWhenUnlocked("COMMIT");
    await this.session.runWhenUnlocked("BEGIN IMMEDIATE");
    await this.insert(projection, [row]);
  }
}
