/** The trigger log on SQLite, and the triggers that write it. */
import type { Projection } from "../model/database.ts";
import type { Column, Index } from "../model/schema.ts";
import { LOG, LOG_KEYS, type TrackerKind, trackerOf, triggerName, type WantedTriggers } from "../sql/tracker.ts";
import { dialect, literal, quote } from "./dialect.ts";
import { withFallbacks, withoutFallbacks } from "./fallbacks.ts";

export const LOG_TABLE = dialect.table(LOG);

/** SQLite has one writer at a time, so rowids are in commit order and serve as versions without any stamping. */
export const CREATE_LOG = `CREATE TABLE ${LOG_TABLE} (
  version INTEGER PRIMARY KEY, tracker INTEGER, operation TEXT,
  changed_at TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  column_name TEXT, old_value, new_value, ${LOG_KEYS.join(", ")}
)`;

/** Without a `schemaVersion`, the triggers serve only for comparing with the installed ones. */
export function triggersFor(projection: Projection, purpose: TrackerKind, schemaVersion?: number): WantedTriggers {
  const tracker = trackerOf(projection, purpose);
  const bodies =
    typeof purpose === "object"
      ? moveTriggers(projection, tracker, purpose.movedBy)
      : (purpose === "keys" ? keyTriggers : historyTriggers)(projection, tracker);
  const triggers = Object.entries(bodies).map(([event, statements]) => {
    const body = `${event} ON ${dialect.table(projection.table.name)} BEGIN\n  ${statements.join(";\n  ")};\nEND`;
    const name = triggerName(tracker, body);
    const sql = `CREATE TRIGGER ${name} /* schema version ${schemaVersion} */ ${body}`;
    return { name, sql: schemaVersion === undefined ? sql : withFallbacks(sql, projection.table) };
  });
  return { projection, purpose, triggers };
}

/**
 * Whether a trigger does all that the wanted one would. It still does once SQLite has renamed a column in it, or a
 * unique index that it names has been dropped.
 */
export function covers(installed: string, wanted: string): boolean {
  const partsOf = (sql: string): string[] => sql.slice(sql.indexOf("*/")).split(/ BEGIN\n {2}|;\n {2}|;\nEND$/);
  const present = new Set(partsOf(withoutFallbacks(installed)));
  return partsOf(wanted).every((part) => present.has(part));
}

/** The installed `keys` triggers that were last found to do a projection's work. */
const proven = new WeakMap<Projection, readonly string[]>();

/** Whether the installed triggers, given as SQL, do all that the wanted ones would. */
export function coverAll(installed: readonly string[], projection: Projection, purpose: TrackerKind): boolean {
  if (purpose === "keys" && proven.get(projection)?.every((sql) => installed.includes(sql))) return true;
  const covered = triggersFor(projection, purpose).triggers.every(({ sql }) =>
    installed.some((one) => covers(one, sql)),
  );
  if (covered && purpose === "keys") proven.set(projection, installed);
  return covered;
}

/** Whether a trigger's body still has the hash in its name. Renaming a column rewrites the body. */
export function isAsMade({ name, sql }: { readonly name: string; readonly sql: string }): boolean {
  const tracker = Number.parseInt(name.split("_")[1] ?? "", 16);
  return name === triggerName(tracker, withoutFallbacks(sql.slice(sql.indexOf("*/ ") + 3)));
}

const keyOf = (projection: Projection, row: string): string =>
  projection.key.map(({ name }) => `${row}${quote(name)}`).join(", ");
const logInto = (projection: Projection, columns = ""): string =>
  `INSERT INTO ${LOG_TABLE} (tracker, operation, ${columns}${LOG_KEYS.slice(0, projection.key.length).join(", ")})`;
const differ = (before: string, after: string): string =>
  `(${before} IS NOT ${after} COLLATE BINARY OR typeof(${before}) <> typeof(${after}))`;
const anyChanged = (columns: readonly Column[]): string =>
  `(${columns.map(({ name }) => differ(`OLD.${quote(name)}`, `NEW.${quote(name)}`)).join(" OR ")})`;
const keyChanged = ({ key }: Projection): string => anyChanged(key);

function keyTriggers(projection: Projection, tracker: number): Record<string, string[]> {
  const log = (operation: string, row: string): string =>
    `${logInto(projection)} SELECT ${tracker}, '${operation}', ${keyOf(projection, row)}`;
  const { table } = projection;
  const keyNames = projection.key.map(({ name }) => name).join();
  const spelt = projection.key.some(({ type }) => type.collation);

  // OR REPLACE removes the rows in its way and fires no trigger for them, so their keys are logged beforehand.
  const inTheWay = [{ columns: table.key }, ...table.uniques]
    .filter(({ columns }) => columns.length > 0 && (spelt || columns.join() !== keyNames))
    .map((index) => `${log("U", "")} FROM ${dialect.table(table.name)} WHERE ${collides(index)}`);
  return {
    ...(inTheWay.length > 0 && { "BEFORE INSERT": inTheWay, "BEFORE UPDATE": inTheWay }),
    "AFTER INSERT": [log("I", "NEW.")],
    "AFTER UPDATE": [log("U", "NEW."), `${log("D", "OLD.")} WHERE ${keyChanged(projection)}`],
    "AFTER DELETE": [log("D", "OLD.")],
  };
}

function moveTriggers(projection: Projection, tracker: number, movedBy: readonly Column[]): Record<string, string[]> {
  const log = (row: string): string => `${logInto(projection)} SELECT ${tracker}, 'M', ${keyOf(projection, row)}`;
  return {
    "AFTER INSERT": [log("NEW.")],
    "AFTER UPDATE": [
      `${log("NEW.")} WHERE ${anyChanged([...projection.key, ...movedBy])}`,
      `${log("OLD.")} WHERE ${keyChanged(projection)}`,
    ],
    "AFTER DELETE": [log("OLD.")],
  };
}

function collides({ columns, terms, filter }: Index): string {
  const incoming = `(SELECT ${columns.map((name) => `NEW.${quote(name)} AS ${quote(name)}`).join(", ")})`;
  const same =
    terms?.map((term) => `(${term}) = (SELECT ${term} FROM ${incoming})`) ??
    columns.map((name) => `${quote(name)} = NEW.${quote(name)}`);
  return [...same, ...(filter ? [`(${filter})`] : [])].join(" AND ");
}

/** One statement for each column, since a compound SELECT may have only 500 terms. A new key makes a new row. */
function historyTriggers(projection: Projection, tracker: number): Record<string, string[]> {
  const columns = projection.table.columns.filter(({ generated }) => !generated).map(({ name }) => name);
  const log = (operation: "I" | "U" | "D", when?: string): string[] =>
    columns.map((name) => {
      const [before, after] = [`OLD.${quote(name)}`, `NEW.${quote(name)}`];
      const values = [literal(name), operation === "I" ? "NULL" : before, operation === "D" ? "NULL" : after];
      const conditions = [when, operation === "U" && differ(before, after)].filter(Boolean);
      const select = `SELECT ${tracker}, '${operation}', ${values.join(", ")}, ${keyOf(projection, operation === "D" ? "OLD." : "NEW.")}`;
      const where = conditions.length > 0 ? ` WHERE ${conditions.join(" AND ")}` : "";
      return `${logInto(projection, "column_name, old_value, new_value, ")} ${select}${where}`;
    });
  const rekeyed = keyChanged(projection);
  return {
    "AFTER INSERT": log("I"),
    "AFTER UPDATE": [...log("U", `NOT ${rekeyed}`), ...log("D", rekeyed), ...log("I", rekeyed)],
    "AFTER DELETE": log("D"),
  };
}
