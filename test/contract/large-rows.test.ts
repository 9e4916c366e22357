import { describe, expect, test } from "vitest";
import { collect } from "../../lib/model/chunks.ts";
import { TOO_LARGE } from "../../lib/model/values.ts";
import { CAPTURES, createDatabase, ENGINES } from "../support/databases.ts";
import { DEFAULT_SITES, offices } from "../support/offices.ts";
import { loadedLink } from "../support/world.ts";

const LIMITS = { rowBytes: 1_000 };
const schema = (engine) => {
  const [binary, text] = engine === "sqlite" ? ["blob", "text"] : ["varbinary(max)", "nvarchar(max)"];
  return [
    `CREATE TABLE doc (id int NOT NULL PRIMARY KEY, title nvarchar(20) NULL, scan ${binary} NULL, body ${text} NULL)`,
    "CREATE TABLE remark (id int NOT NULL PRIMARY KEY, doc int NOT NULL REFERENCES doc (id))",
    "INSERT INTO doc (id, title) VALUES (1, 'one')",
  ];
};
const bytes = ({ engine }, count) => (engine === "sqlite" ? `x'${"ab".repeat(count)}'` : `0x${"ab".repeat(count)}`);
const text = (count) => `'${"x".repeat(count)}'`;

test.each(ENGINES)("%s leaves a value that is past the limit unread", async (engine) => {
  const database = await createDatabase(engine, ...schema(engine));
  await database.exec(
    `INSERT INTO doc (id, scan) VALUES (2, ${bytes(database, 751)}), (3, ${bytes(database, 750)})`,
    `INSERT INTO doc (id, body) VALUES (4, ${text(2001)}), (5, ${text(1000)})`,
  );
  const table = (await database.adapter.describe()).find(({ name }) => name.name === "doc");
  const projection = { table, columns: table.columns, key: table.columns.slice(0, 1), ...LIMITS };
  const [scanned, found] = await database.adapter.readCommitted(async (reader) => [
    await collect(reader.scan(projection)),
    await collect(reader.lookup(projection, [[4]])),
  ]);
  expect(scanned).toEqual([
    [1, "one", null, null],
    [2, null, TOO_LARGE, null],
    [3, null, { bytes: Buffer.alloc(750, 0xab).toString("base64") }, null],
    [4, null, null, TOO_LARGE],
    [5, null, null, "x".repeat(1000)],
  ]);
  expect(found).toEqual([[0, [4, null, null, TOO_LARGE]]]);
});

test.each([...CAPTURES, ...ENGINES.map((engine) => [engine, "compare"])])(
  "a value past the limit at a %s source blocks by table and key under %s, until it is corrected",
  async (engine, capture) => {
    const { source, world, expectSame } = await loadedLink([engine, capture], schema(engine), { limits: LIMITS });
    await source.exec(`UPDATE doc SET scan = ${bytes(source, 2000)}`);
    const blocked = { state: "blocked", code: "row-too-large", table: expect.stringMatching(/doc$/), key: "1" };
    expect(await world.settle()).toMatchObject([blocked]);
    await source.exec(`UPDATE doc SET scan = ${bytes(source, 2)}`);
    await world.sync();
    await expectSame("SELECT * FROM doc");
  },
);

describe.each(DEFAULT_SITES)("a %s hub and %s branches", (...sites) => {
  const TITLES = "SELECT id, title FROM doc ORDER BY id";
  const open = () => offices(sites, schema(sites[0]), {}, LIMITS);
  const kinds = async ({ conflicts }, table) => (await conflicts(table)).map(({ kind, key }) => `${kind} ${key}`);

  test("a new row past the limit is held with its children while all else flows, and goes once corrected", async () => {
    const made = await open();
    const { hub, north, south, world, expectEverywhere } = made;
    await north.exec(
      `INSERT INTO doc (id, title, scan) VALUES (2, 'huge', ${bytes(north, 2000)}), (3, 'small', NULL)`,
      "INSERT INTO remark VALUES (1, 2), (2, 3)",
    );
    await world.settle();
    for (const site of [hub, south]) expect(await site.rows("SELECT id FROM remark")).toEqual([[2]]);
    expect([await kinds(made, "doc"), await kinds(made, "remark")]).toEqual([["held 2"], ["held 1"]]);
    expect(JSON.stringify([...world.storage.files.values()])).not.toContain("q6urq6urq6ur");

    await north.exec(`UPDATE doc SET scan = ${bytes(north, 3)} WHERE id = 2`);
    await world.sync();
    await expectEverywhere("SELECT * FROM doc ORDER BY id");
    await expectEverywhere("SELECT COUNT(*) FROM remark", [[2]]);
    expect(await kinds(made, "doc")).toEqual([]);
  });

  test("an edit past the limit survives the hub's edit of the same row, and both stand in the end", async () => {
    const made = await open();
    const { hub, north, world, expectEverywhere } = made;
    await north.exec(`UPDATE doc SET body = ${text(3000)}`);
    await hub.exec("UPDATE doc SET title = 'renamed'");
    await world.settle();
    expect(await north.rows("SELECT body FROM doc")).toEqual([["x".repeat(3000)]]);
    expect(await hub.rows("SELECT body FROM doc")).toEqual([[null]]);
    expect(await kinds(made, "doc")).toEqual(["held 1"]);
    await made.expectQuiet();

    await north.exec("UPDATE doc SET body = 'short'");
    await world.sync();
    await expectEverywhere("SELECT title, body FROM doc", [["renamed", "short"]]);
    expect(await kinds(made, "doc")).toEqual([]);
  });

  test("a row whose key has changed to one past the limit stays at the hub under its old key", async () => {
    // Change Tracking does not tell a changed key from a delete and an insert.
    const { hub, north, world } = await offices([sites[0], sites[1], "trigger"], schema(sites[0]), {}, LIMITS);
    await north.exec(`UPDATE doc SET id = 9, body = ${text(3000)}`);
    await world.settle();
    expect(await hub.rows(TITLES)).toEqual([[1, "one"]]);
    expect(await north.rows(TITLES)).toEqual([[9, "one"]]);
  });

  test("two edits that pass the limit only when merged block nobody", async () => {
    const made = await open();
    const { hub, north, south, world, expectEverywhere } = made;
    await north.exec(`UPDATE doc SET body = ${text(600)}`);
    await made.sendFromNorth();
    await hub.exec(`UPDATE doc SET scan = ${bytes(hub, 450)}`, "INSERT INTO doc (id, title) VALUES (2, 'two')");
    expect((await world.settle()).map(({ state }) => state)).not.toContain("blocked");
    expect(await south.rows("SELECT * FROM doc ORDER BY id")).toEqual(await hub.rows("SELECT * FROM doc ORDER BY id"));
    expect(await north.rows("SELECT body FROM doc WHERE id = 1")).toEqual([["x".repeat(600)]]);
    expect(await kinds(made, "doc")).toEqual(["held 1"]);

    await hub.exec("UPDATE doc SET scan = NULL");
    await world.settle();
    await world.sync();
    await expectEverywhere("SELECT body FROM doc WHERE id = 1", [["x".repeat(600)]]);
  });
});
