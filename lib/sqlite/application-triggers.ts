/** The application's own triggers: what they write, and how one transaction does without them. */

import type { TableName } from "../model/names.ts";
import { type ApplicationTrigger, findNamed, type Table } from "../model/schema.ts";
import { effectsOf, resolveWrites } from "../sql/effects.ts";
import { tokenize } from "../sql/tokens.ts";
import { discountAlterations } from "./alterations.ts";
import { dialect, flatName, literal, quote } from "./dialect.ts";
import type { SqliteSession } from "./session.ts";

const EVENTS = ["insert", "update", "delete"] as const;

export function readTrigger(name: string, sql: string, tables: readonly Table[]): ApplicationTrigger {
  const tokens = tokenize(sql, dialect);
  const verb = tokens.findIndex(({ code }) => EVENTS.some((event) => event.toUpperCase() === code));
  const writes = effectsOf(tokens.slice(tokens.findIndex(({ code }, i) => i > verb && code === "BEGIN"))).writes.map(
    ({ name, columns }) => ({ table: findNamed(tables, name.at(-1) ?? "", (table) => flatName(table.name)), columns }),
  );
  const events = EVENTS.filter((event) => event.toUpperCase() === tokens[verb]?.code);
  return { name, events, ...resolveWrites(writes, false) };
}

/**
 * Drops the triggers, and returns the way to bring them back. They return to their own rows of sqlite_schema, whose
 * order is the order in which they fire. The drop has already made other connections read the schema again.
 */
export async function dropTriggers(
  session: SqliteSession,
  triggers: readonly { readonly table: TableName; readonly name: string }[],
): Promise<() => Promise<void>> {
  const rows = session.all<{ rowid: number; name: string; tbl_name: string; sql: string }>(
    `SELECT rowid, name, tbl_name, sql FROM sqlite_schema
    WHERE type = 'trigger' AND name IN (${triggers.map(({ name }) => literal(name)).join(", ")})`,
  );
  const discount = discountAlterations(session);
  for (const { name } of rows) await session.execute(`DROP TRIGGER main.${quote(name)}`);
  const inserts = rows.map(
    ({ rowid, name, tbl_name, sql }) => `INSERT INTO sqlite_schema (rowid, type, name, tbl_name, rootpage, sql)
      VALUES (${rowid}, 'trigger', ${literal(name)}, ${literal(tbl_name)}, 0, ${literal(sql)})`,
  );
  return async () => {
    await session.editSchema(["PRAGMA writable_schema = ON", ...inserts, "PRAGMA writable_schema = RESET"]);
    await discount();
  };
}
