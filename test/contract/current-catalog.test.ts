// A requested sync sees the schema as it is now, and reads the catalog only if that has changed.
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { createDatabase, ENGINES } from "../support/databases.ts";

/** SQL Server's signature does not vouch for a change as recent as this. */
const RECENT_MS = 150;

describe.each(ENGINES)("%s", (engine) => {
  test.each([false, true])(
    "a recheck finds each kind of change, and keeps a catalog that has none; ahead: %s",
    async (ahead) => {
      const database = await createDatabase(
        engine,
        "CREATE TABLE item (id int NOT NULL PRIMARY KEY, code int NOT NULL)",
      );
      const { adapter } = database;
      const rechecked = async () => {
        await adapter.recheckCatalog(ahead);
        return adapter.readCommitted((reader) => reader.catalog([]));
      };
      const sqlite = engine === "sqlite";
      const changes = [
        "ALTER TABLE item ADD note int NULL",
        sqlite ? "ALTER TABLE item RENAME note TO remark" : "EXEC sp_rename 'item.note', 'remark', 'COLUMN'",
        "CREATE UNIQUE INDEX one_code ON item (code)",
        sqlite ? "DROP INDEX one_code" : "DROP INDEX one_code ON item",
        "CREATE TABLE line (id int NOT NULL PRIMARY KEY, item int NULL)",
        ...(sqlite ? [] : ["ALTER TABLE line ADD CONSTRAINT owned FOREIGN KEY (item) REFERENCES item (id)"]),
        "DROP TABLE line",
      ];
      await sleep(RECENT_MS);
      let known = await rechecked();
      for (const sql of changes) {
        expect(await rechecked(), `before ${sql}`).toBe(known);
        await database.exec(sql);
        await sleep(RECENT_MS);
        const found = await rechecked();
        expect(found, sql).not.toEqual(known);
        known = found;
      }
    },
  );
});
