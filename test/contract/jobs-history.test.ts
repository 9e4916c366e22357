import { describe, expect, test } from "vitest";
import { ENGINES, PAIRINGS } from "../support/databases.ts";
import { renameColumn } from "../support/migrations.ts";
import { storedIn } from "../support/stored.ts";
import { oneLink } from "../support/world.ts";

const ITEM = [
  "CREATE TABLE item (id int NOT NULL PRIMARY KEY, name nvarchar(40) NULL, stock int NULL)",
  "INSERT INTO item VALUES (1, 'nut', 5), (2, 'bolt', NULL)",
];

async function audited(pairing, schema = ITEM, { link = {}, ...rest } = {}) {
  const made = await oneLink(pairing, schema, { link: { history: true, ...link }, ...rest });
  await (await made.world.setup()).sync();
  const changes = async (table, key?) =>
    (await made.world.history(table, key)).map((e) => [e.kind, e.key, e.column, e.old, e.new]);
  return { ...made, changes };
}

describe.each(PAIRINGS)("history, %s to %s", (...pairing) => {
  test("keeps every change of a multi-row statement, intermediate ones too, and can be queried", async () => {
    const { source, target, world, changes } = await audited(pairing);
    await source.exec(
      "UPDATE item SET stock = 6",
      "UPDATE item SET name = name",
      "UPDATE item SET name = 'NUT' WHERE id = 1",
      "UPDATE item SET name = '' WHERE id = 1",
      "UPDATE item SET name = NULL WHERE id = 1",
      "DELETE FROM item WHERE id = 2",
    );
    await world.sync();
    expect(await changes("item", "1")).toEqual([
      ["update", "1", "stock", "5", "6"],
      ["update", "1", "name", "nut", "NUT"],
      ["update", "1", "name", "NUT", ""],
      ["update", "1", "name", "", null],
    ]);
    expect((await changes("ITEM", "2")).sort()).toEqual([
      ["delete", "2", "id", "2", null],
      ["delete", "2", "name", "bolt", null],
      ["delete", "2", "stock", "6", null],
      ["update", "2", "stock", null, "6"],
    ]);

    const [{ at, user }] = await world.history("item");
    expect(Math.abs(Date.parse(at) - Date.now())).toBeLessThan(3_600_000);
    expect(user).toEqual(source.engine === "sqlite" ? undefined : expect.stringMatching(/\w/));
    const history = target.engine === "sqlite" ? "rowferry_history" : "rowferry.history";
    expect(
      await target.rows(
        `SELECT new_value FROM ${history} WHERE column_name = 'name' AND row_key = '1' ORDER BY sequence`,
      ),
    ).toEqual([["NUT"], [""], [null]]);
  });
});

describe.each(ENGINES)("history on %s", (engine) => {
  const pairing = [engine, engine];

  test("has a row that came and went between two captures, and a changed key as a delete and an insert", async () => {
    const { source, world, changes } = await audited(pairing, [
      "CREATE TABLE part (kit int NOT NULL, code nvarchar(9) NOT NULL, PRIMARY KEY (kit, code))",
    ]);
    await source.exec("INSERT INTO part VALUES (1, 'a')", "UPDATE part SET code = 'b'", "DELETE FROM part");
    await world.sync();
    for (const [key, code] of [
      ["1,a", "a"],
      ['[1, "b"]', "b"],
    ]) {
      expect((await changes("part", key)).filter(([, , column]) => column === "code")).toEqual([
        ["insert", `["1","${code}"]`, "code", null, code],
        ["delete", `["1","${code}"]`, "code", code, null],
      ]);
    }
  });

  test("keeps long and binary values in full, and nothing of an omitted column", async () => {
    const [text, binary] = engine === "sqlite" ? ["text", "blob"] : ["nvarchar(max)", "varbinary(max)"];
    const { source, world, changes } = await audited(
      pairing,
      [
        `CREATE TABLE doc (id int NOT NULL PRIMARY KEY, body ${text} NULL, scan ${binary} NULL, secret ${text} NULL)`,
        "INSERT INTO doc VALUES (1, NULL, NULL, 'hush')",
      ],
      { link: { columns: { secret: false } } },
    );
    const [body, hex] = ["é😀".repeat(6000), "00FF".repeat(5000)];
    const literals = engine === "sqlite" ? [`'${body}'`, `x'${hex}'`] : [`N'${body}'`, `0x${hex}`];
    await source.exec(`UPDATE doc SET body = ${literals[0]}, scan = ${literals[1]}, secret = 'hush hush'`);
    await world.sync();
    expect((await changes("doc")).sort()).toEqual([
      ["update", "1", "body", null, body],
      ["update", "1", "scan", null, `0x${hex}`],
    ]);
    expect(storedIn(world)).toContain("00FF00FF");
    expect(storedIn(world)).not.toContain("hush");
  });

  test("keeps the changes that were unsent when their column was renamed", async () => {
    const { source, world, changes } = await audited(pairing);
    await source.exec("UPDATE item SET stock = 6 WHERE id = 1", renameColumn(source, "item", "stock", "units"));
    await world.setup();
    await source.exec("UPDATE item SET units = 7 WHERE id = 1");
    await world.sync();
    expect(await changes("item", "1")).toEqual([
      ["update", "1", "stock", "5", "6"],
      ["update", "1", "units", "6", "7"],
    ]);
  });

  test("works for a wide table", async () => {
    const names = Array.from({ length: engine === "sqlite" ? 600 : 120 }, (_, i) => `c${i}`);
    const { source, world, changes } = await audited(pairing, [
      `CREATE TABLE wide (id int NOT NULL PRIMARY KEY, ${names.map((name) => `${name} int NULL`)})`,
      "INSERT INTO wide (id) VALUES (1), (2)",
    ]);
    await source.exec(`UPDATE wide SET ${names.at(-1)} = id`, "DELETE FROM wide WHERE id = 1");
    await world.sync();
    expect(await changes("wide", "2")).toEqual([["update", "2", names.at(-1), null, "2"]]);
    expect(await changes("wide", "1")).toHaveLength(names.length + 2);
  });

  test("has each change once through repeated messages, pruning and a resync over unapplied batches", async () => {
    const { source, world, changes } = await audited(pairing, ITEM, { limits: { partRows: 2, pageRows: 1 } });
    let stock = 5;
    const change = () => source.exec(`UPDATE item SET stock = ${++stock} WHERE id = 1`);
    await change();
    await world.tick();
    world.storage.queue.push(...world.storage.queue);
    await world.deliver();
    world.now += world.limits.housekeepingMs;
    await world.sync();

    await change();
    await world.tick();
    world.storage.queue = [];
    await change();
    await world.link().requestResync([]);
    await world.tick();
    await change();
    await world.sync();
    await world.link().requestResync(["item"]);
    await change();
    await world.sync();
    expect(await changes("item")).toEqual([5, 6, 7, 8, 9].map((n) => ["update", "1", "stock", `${n}`, `${n + 1}`]));
  });

  test("an omitted column that takes a renamed one's name sends no history", async () => {
    const link = { tables: [{ name: "item", columns: { name: false } }] };
    const { source, target, world, options, changes } = await audited(pairing, ITEM, { link });
    await source.exec(renameColumn(source, "item", "stock", "quantity"));
    await (await world.setup()).sync();
    await source.exec("ALTER TABLE item ADD stock nvarchar(9) NULL");
    // Another link has the triggers log every column.
    const tables = [{ name: "item", columns: { name: false, stock: false } }];
    const other = { ...options, tables: [{ name: "item", as: "whole" }] };
    world.configure({ main: { ...options, tables }, other });
    await (await world.setup()).sync();
    await source.exec("UPDATE item SET quantity = 6, stock = 'private' WHERE id = 1");
    await world.sync();
    expect(await changes("item")).toEqual([["update", "1", "quantity", "5", "6"]]);
    expect(await target.rows("SELECT stock FROM whole WHERE id = 1")).toEqual([["private"]]);
  });

  test("can be switched on for a running link, and names a table that the link lacks", async () => {
    const { source, world, options, changes } = await audited(pairing, ITEM, { link: { history: false } });
    world.configure({ main: { ...options, history: true } });
    await world.setup();
    await source.exec("UPDATE item SET stock = 0 WHERE id = 1");
    await world.sync();
    expect(await changes("item")).toEqual([["update", "1", "stock", "5", "0"]]);
    await expect(changes("itme")).rejects.toThrow("Did you mean item?");
  });
});
