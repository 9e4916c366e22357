/** The queries that read changed keys, from Change Tracking or the trigger log. */
import { groupBy } from "../model/chunks.ts";
import type { Method, Tracked } from "../model/database.ts";
import { formatName } from "../model/names.ts";
import type { Column } from "../model/schema.ts";
import { staged } from "../sql/dialect.ts";
import type { KeyQueries } from "../sql/moves.ts";
import {
  gaplessKindsOf,
  isOwnTrigger,
  LOG_KEYS,
  prefixOf,
  type TrackerKind,
  type Trigger,
  trackerKindsOf,
  trackerOf,
  triggerPrefix,
} from "../sql/tracker.ts";
import type { Later } from "./deferred.ts";
import { dialect, literal, quote } from "./dialect.ts";
import { varying } from "./parameters.ts";
import type { SqlServerSession } from "./session.ts";
import { LOG_STATE, LOG_TABLE } from "./triggers.ts";
import { declareType } from "./types.ts";

export interface TrackingState {
  readonly version: number;
  readonly oldest: number;
  readonly incarnation?: string;
}

/** A table's changes since its version. */
interface Counts {
  readonly changed: number;
  readonly inserted: number;
  /** The changes whose key was lost. */
  readonly lost?: number;
  /** Where the log can tell. An update logs a 'U' and a 'D', and counts once. */
  readonly written?: number;
}

/** All that differs between the two ways of learning which keys changed. */
interface Tracking extends KeyQueries {
  states(session: SqlServerSession, tables: readonly Tracked[]): Promise<Later<TrackingState[]>>;
  /** A query for `Database.latestVersion`. */
  readonly latest: string;
  counts(session: SqlServerSession, tables: readonly Tracked[]): Promise<Later<[Tracked, Counts][]>>;
  /** A query for each change's `stamp`, with its key as `key0`, `key1` and so on. */
  stamps(table: Tracked, ofInserts?: boolean): string;
}

const countOf = (condition: string): string => `COUNT_BIG(CASE WHEN ${condition} THEN 1 END)`;

const changeTable = ({ projection, since = 0 }: Tracked): string =>
  `CHANGETABLE(CHANGES ${dialect.table(projection.table.name)}, ${varying(since)}) AS c`;

const changeTracking: Tracking = {
  latest: "SELECT CHANGE_TRACKING_CURRENT_VERSION()",
  async states(session, tables) {
    // The side table is made anew when tracking is turned off and on, even if no version passed meanwhile.
    const answer = await session.ask(`
      SELECT CHANGE_TRACKING_CURRENT_VERSION();
      SELECT OBJECT_SCHEMA_NAME(t.object_id), OBJECT_NAME(t.object_id), CHANGE_TRACKING_MIN_VALID_VERSION(t.object_id),
        CONCAT(t.object_id, ' ', t.begin_version, ' ', side.object_id)
      FROM sys.change_tracking_tables AS t WITH (NOLOCK)
      LEFT JOIN sys.internal_tables AS side WITH (NOLOCK) ON side.parent_object_id = t.object_id AND side.internal_type = 209`);
    const [[[current] = []] = [], rows = []] = await answer();
    const byName = new Map(
      rows.map(([schema, name, ...state]) => [formatName({ schema: `${schema}`, name: `${name}` }), state]),
    );
    return async () =>
      tables.map(({ projection }) => {
        const [oldest = null, incarnation] = byName.get(formatName(projection.table.name)) ?? [];
        // Either version is NULL when tracking is off or hidden from this login, and NULL would pass any comparison.
        const working = current !== null && oldest !== null;
        return {
          version: Number(current),
          oldest: Number(oldest),
          incarnation: working ? `${incarnation}` : undefined,
        };
      });
  },
  async counts(session, tables) {
    const answer = await session.askEach(
      tables.map(
        (table) => `SELECT COUNT_BIG(*), ${countOf("c.SYS_CHANGE_OPERATION = 'I'")} FROM ${changeTable(table)}`,
      ),
    );
    return async () => {
      const results = await answer();
      return tables.map((table, i) => {
        const [changed = 0, inserted = 0] = results[i]?.[0]?.map(Number) ?? [];
        return [table, { changed, inserted }];
      });
    };
  },
  changed(table) {
    const { key, table: whole } = table.projection;
    // Where rows are matched on part of the primary key, a change to the rest of it lists the row twice.
    const distinct = key.length < whole.key.length ? "DISTINCT " : "";
    return `SELECT ${distinct}${key.map(({ name }, i) => `c.${quote(name)} AS ${staged(i)}`).join(", ")} FROM ${changeTable(table)}`;
  },
  stamps(table, ofInserts) {
    const keys = table.projection.key.map(({ name }, i) => `c.${quote(name)} AS key${i}`);
    const version = ofInserts
      ? "CASE c.SYS_CHANGE_OPERATION WHEN 'I' THEN c.SYS_CHANGE_CREATION_VERSION ELSE c.SYS_CHANGE_VERSION END"
      : "c.SYS_CHANGE_VERSION";
    return `SELECT ${version} AS stamp, ${keys.join(", ")} FROM ${changeTable(table)}`;
  },
  moved(table) {
    const id = `OBJECT_ID(${literal(dialect.table(table.projection.table.name))})`;
    const updated = (table.movedBy ?? []).map(
      ({ name }) =>
        `CHANGE_TRACKING_IS_COLUMN_IN_MASK(COLUMNPROPERTY(${id}, ${literal(name)}, 'ColumnId'), c.SYS_CHANGE_COLUMNS) = 1`,
    );
    // There is no mask for an insert or a delete, nor for a table that is tracked without its columns.
    return `${this.changed(table)} WHERE ${["c.SYS_CHANGE_COLUMNS IS NULL", ...updated].join(" OR ")}`;
  },
};

/** Entries that committed after the last stamping have no version yet. They are read now, and again once stamped. */
const isAfter = (since = 0): string => `(version > ${varying(since)} OR version IS NULL)`;

export function logged({ projection, since }: Tracked, purpose: TrackerKind): string {
  return `${LOG_TABLE} WHERE tracker = ${trackerOf(projection, purpose)} AND ${isAfter(since)}`;
}

/** While a key's column has another name, the trigger logs NULL for it. */
const lacksKey = ({ projection }: Tracked): string =>
  projection.key.flatMap(({ nullable }, i) => (nullable ? [] : `${LOG_KEYS[i]} IS NULL`)).join(" OR ") || "1 = 0";

/** For tables that are alike in their version and in `lacksKey`. */
function countsQuery(tables: readonly Tracked[]): string {
  const first = tables[0] as Tracked;
  const counted = ["operation = 'I'", lacksKey(first), "operation <> 'U'"].map(countOf);
  const trackers = tables.map(({ projection }) => trackerOf(projection, "keys"));
  return `SELECT tracker, COUNT_BIG(*), ${counted.join(", ")} FROM ${LOG_TABLE}
    WHERE tracker IN (${trackers.join(", ")}) AND ${isAfter(first.since)} GROUP BY tracker`;
}

/** The CASE keeps the cast from other tables' entries, which the server is free to convert before it filters. */
export function loggedKey({ projection }: Tracked, purpose: TrackerKind, { type }: Column, position: number): string {
  const entry = `CASE WHEN tracker = ${trackerOf(projection, purpose)} THEN ${LOG_KEYS[position]} END`;
  if (type.kind === "clr") return `CAST(CAST(${entry} AS varbinary(892)) AS ${type.native})`;
  if (type.kind !== "text") return `CAST(${entry} AS ${declareType(type)})`;
  return dialect.cast(type, `CAST(${entry} AS nvarchar(4000))`);
}

export function loggedKeys(table: Tracked, purpose: TrackerKind = "keys"): string {
  const keys = table.projection.key.map((column, i) => `${loggedKey(table, purpose, column, i)} AS ${staged(i)}`);
  return `${keys.join(", ")} FROM ${logged(table, purpose)}`;
}

export interface InstalledTrigger extends Trigger {
  readonly disabled: boolean;
  /** Changes when the trigger is made again, disabled or enabled. */
  readonly incarnation: string;
}

/** NOLOCK passes over other objects' open DDL. OBJECT_NAME still waits for that of a trigger's own table. */
const OWN_TRIGGERS = `SELECT name, OBJECT_SCHEMA_NAME(parent_id), OBJECT_NAME(parent_id), is_disabled, object_id, modify_date
FROM sys.triggers WITH (NOLOCK) WHERE name LIKE 'rowferry%'`;

export const ownTriggers = async (session: SqlServerSession): Promise<InstalledTrigger[]> =>
  toTriggers(await session.batch(OWN_TRIGGERS));

function toTriggers([rows = []]: readonly unknown[][]): InstalledTrigger[] {
  return (rows as unknown as [string, string, string, boolean, number, Date][])
    .filter(([name]) => isOwnTrigger(name))
    .map(([name, schema, table, disabled, id, modified]) => ({
      name,
      table: { schema, name: table },
      disabled,
      // Positions have stored the time in CONVERT's style 121.
      incarnation: `${id} ${modified.toISOString().slice(0, -1).replace("T", " ")}`,
    }));
}

const trigger: Tracking = {
  latest: `IF OBJECT_ID(${literal(LOG_TABLE)}) IS NOT NULL
    SELECT version FROM ${LOG_STATE} WHERE NOT EXISTS (SELECT 1 FROM ${LOG_TABLE} AS entry WHERE entry.version IS NULL)`,
  async states(session, tables) {
    const state = await session.ask(`SELECT version, pruned FROM ${LOG_STATE}`);
    const triggers = await session.ask(OWN_TRIGGERS);
    return async () => {
      const [[[version, oldest] = []] = []] = await state();
      const enabled = toTriggers(await triggers()).filter(({ disabled }) => !disabled);
      const byTracker = new Map(enabled.map((found) => [prefixOf(found.name) + formatName(found.table), found]));
      return tables.map((table) => {
        const found = (purpose: TrackerKind): string | undefined =>
          byTracker.get(triggerPrefix(trackerOf(table.projection, purpose)) + formatName(table.projection.table.name))
            ?.incarnation;
        const incarnation = trackerKindsOf(table).every(found) ? gaplessKindsOf(table).map(found).join() : undefined;
        return { version: Number(version), oldest: Number(oldest), incarnation };
      });
    };
  },
  async counts(session, tables) {
    const groups = [...groupBy(tables, (table) => `${table.since} ${lacksKey(table)}`).values()];
    const answer = await session.askEach(groups.map(countsQuery));
    return async () => {
      const results = await answer();
      return groups.flatMap((group, i) => {
        const byTracker = new Map(results[i]?.map(([tracker, ...counts]) => [Number(tracker), counts.map(Number)]));
        return group.map((table): [Tracked, Counts] => {
          const found = byTracker.get(trackerOf(table.projection, "keys"));
          const [changed = 0, inserted = 0, lost = 0, written = 0] = found ?? [];
          return [table, { changed, inserted, lost, written }];
        });
      });
    };
  },
  changed: (table) => `SELECT DISTINCT ${loggedKeys(table)}`,
  moved: (table) => `SELECT DISTINCT ${loggedKeys(table, { movedBy: table.movedBy ?? [] })}`,
  stamps(table) {
    const keys = table.projection.key.map((column, i) => `${loggedKey(table, "keys", column, i)} AS key${i}`);
    return `SELECT changed_at AS stamp, ${keys.join(", ")} FROM ${logged(table, "keys")}`;
  },
};

export const TRACKING: Readonly<Record<Method, Tracking>> = { changeTracking, trigger };
