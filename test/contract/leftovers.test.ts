// What a quiet branch leaves at its hub, and what a table that was put aside leaves at its target.
import { describe, expect, test } from "vitest";
import { ENGINES } from "../support/databases.ts";
import { renameTable } from "../support/migrations.ts";
import { countNotes } from "../support/notes.ts";
import { DEFAULT_SITES, loadedBranch } from "../support/offices.ts";
import { insertEach } from "../support/sql.ts";
import { loadedLink } from "../support/world.ts";

const DAY = 86_400_000;
const PAY = "CREATE TABLE pay (id AUTO_KEY, name nvarchar(20) NOT NULL)";
const NAMES = "SELECT name FROM pay ORDER BY name";

describe.each(DEFAULT_SITES)("hub on %s, branch on %s", (...sites) => {
  test("the hub forgets its answer to a branch's last batch after 90 days, and the link goes on", async () => {
    const { hub, branch, world } = await loadedBranch(sites, { hub: [PAY] }, { ids: "mapped" });
    await branch.exec("INSERT INTO pay (name) VALUES ('Ann'), ('Bob')");
    await world.sync();
    const notesAfter = async (days) => {
      world.now += days * DAY;
      await world.sync();
      return Object.keys(await countNotes(hub, "answered", "ids")).sort();
    };
    expect(await notesAfter(80)).toEqual(["answered", "ids"]);
    expect(await notesAfter(20)).toEqual([]);

    await world.link().requestResync([]);
    await branch.exec("UPDATE pay SET name = 'Cat' WHERE name = 'Bob'");
    await world.sync();
    for (const site of [hub, branch]) expect(await site.rows(NAMES)).toEqual([["Ann"], ["Cat"]]);
  });

  test("the hub stops listing a slice's deleted rows, though they were too many for one transaction", async () => {
    const schema = [
      "CREATE TABLE t (id int NOT NULL PRIMARY KEY, n int NULL)",
      insertEach("t", 1, 40, (n) => `${n}, 1`),
    ];
    const { hub, world } = await loadedBranch(sites, { hub: schema }, { where: "n = 1" }, { partRows: 2 });
    const listed = () => hub.rows(`SELECT COUNT(*) FROM rowferry${hub.engine === "sqlite" ? "_" : "."}seen`);
    expect(await listed()).toEqual([[40]]);
    await hub.exec("DELETE FROM t WHERE id > 1");
    await world.sync();
    await world.sync();
    expect(await listed()).toEqual([[1]]);
  });
});

describe.each(ENGINES)("on %s", (engine) => {
  test("a table that setup made is made again beside a renamed copy, which has its indexes", async () => {
    const schema = ["CREATE TABLE pay (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL UNIQUE)"];
    const { target, world, expectSame } = await loadedLink(
      [engine, "trigger"],
      [...schema, "INSERT INTO pay VALUES (1, 'Ann')"],
    );
    await target.exec(renameTable(target, "pay", "spare"));
    await (await world.setup()).sync();
    await expectSame(NAMES);
    await expect(target.exec("INSERT INTO pay VALUES (2, 'Ann')")).rejects.toThrow(/unique|duplicate/i);
  });
});
