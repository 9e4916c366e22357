import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Tables } from "../../lib/sql/tables.ts";
import { expectQuiet, hubAndBranch, loadedBranch, SITES, upTo } from "../support/offices.ts";

const ITEM = "CREATE TABLE item (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL, stock int NOT NULL)";
const items = (ids) => `INSERT INTO item VALUES ${ids.map((id) => `(${id}, 'item ${id}', 0)`)}`;
const ITEMS = "SELECT id, name, stock FROM item ORDER BY id";

/** How many bases are looked up from now on. */
function watchBases() {
  const lookup = vi.spyOn(Tables.prototype, "lookup");
  onTestFinished(() => lookup.mockRestore());
  return () => lookup.mock.calls.flatMap(([, keys]) => keys).filter(([shelf]) => /^bases /.test(`${shelf}`)).length;
}

/** Brings the hub's next batch to the branch, which has yet to look for edits since. */
async function bringBatch(world) {
  await world.tick();
  await world.deliver(1);
}

describe.each(SITES)("a %s hub and a %s branch, by %s", (...sites) => {
  test("a branch's rows come back once, with what the hub has changed since", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: [ITEM, items(upTo(3))] });
    await branch.exec("UPDATE item SET stock = 5 WHERE id < 3");
    await world.tick();
    await world.deliver(1);
    await hub.exec("UPDATE item SET name = 'hub' WHERE id > 1");
    const before = world.events.length;
    await world.sync();

    const captured = world.events.slice(before).filter(({ type }) => type === "captured");
    expect(captured.map(({ rows }) => rows)).toEqual([3]);
    await expectBoth(ITEMS, [
      [1, "item 1", 5],
      [2, "hub", 5],
      [3, "hub", 0],
    ]);
    await expectQuiet(world);
  });

  test("a row that comes back as it was sent is not read, and one that the hub has changed is", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: [ITEM, items(upTo(3))] });
    await branch.exec("UPDATE item SET stock = 5", items([4]));
    await bringBatch(world);
    await hub.exec("UPDATE item SET name = 'hub' WHERE id = 2");
    const lookup = vi.spyOn(Tables.prototype, "lookup");
    onTestFinished(() => lookup.mockRestore());
    await world.sync();

    const locked = lookup.mock.calls.filter(([{ table }, , options]) => table.name.name === "item" && options?.lock);
    expect(locked.flatMap(([, keys]) => keys)).toEqual([[2]]);
    await expectBoth("SELECT name, stock FROM item WHERE id = 2", [["hub", 5]]);
    await expectQuiet(world);
  });

  test.each(["keep", "mapped", "temporary"])(
    "what is done to rows in flight is sent next, under %s ids",
    async (ids) => {
      const table = ids === "keep" ? ITEM : ITEM.replace("int NOT NULL PRIMARY KEY", "AUTO_KEY");
      const enter = (id, name, isAtHub = false) =>
        ids === "keep" || (ids === "temporary" && !isAtHub)
          ? `INSERT INTO item (id, name, stock) VALUES (${id}, '${name}', 0)`
          : `INSERT INTO item (name, stock) VALUES ('${name}', 0)`;
      const made = await loadedBranch(sites, { hub: [table, enter(1, "a", true), enter(2, "b", true)] }, { ids });
      const { branch, world, expectBoth, kept } = made;
      await branch.exec("UPDATE item SET stock = 1", enter(-1, "c"), enter(-2, "d"));
      await bringBatch(world);
      await branch.exec(
        "UPDATE item SET stock = 2 WHERE name IN ('a', 'c')",
        "DELETE FROM item WHERE name IN ('b', 'd')",
      );
      await world.sync();
      await world.sync();
      await expectBoth("SELECT name, stock FROM item ORDER BY name", [
        ["a", 2],
        ["c", 2],
      ]);
      expect(await kept("item")).toEqual([]);
      await expectQuiet(world);
    },
  );

  test.runIf(sites[1] === "sqlite" || sites[2] === "trigger")("rows from the hub are not read back", async () => {
    const { hub, world, expectBoth } = await hubAndBranch(sites, { hub: [ITEM, items(upTo(9))] }, {}, { pageRows: 4 });
    const looked = watchBases();
    await (await world.setup()).sync();
    expect(looked()).toBe(0);

    await hub.exec("UPDATE item SET stock = 1 WHERE id < 4", "DELETE FROM item WHERE id = 9", items([10]));
    await world.sync();
    await expectQuiet(world);
    // The merge looks at each of its five rows once.
    expect(looked()).toBe(5);
    await expectBoth("SELECT COUNT(*), SUM(stock) FROM item", [[9, 3]]);
  });

  test("an edit beside the hub's rows is sent, whether it came before them or after", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: [ITEM, items(upTo(3))] });
    await hub.exec("UPDATE item SET stock = 1");
    await bringBatch(world);
    await branch.exec("UPDATE item SET name = 'after' WHERE id = 1");
    await world.sync();

    await hub.exec("UPDATE item SET stock = 2 WHERE id < 3");
    await world.tick();
    await branch.exec("UPDATE item SET name = 'before' WHERE id = 3");
    await world.sync();
    await expectBoth(ITEMS, [
      [1, "after", 2],
      [2, "item 2", 2],
      [3, "before", 1],
    ]);
  });

  test("what a branch's own trigger makes of the hub's rows is sent", async () => {
    const NOTE = "CREATE TABLE note (id int NOT NULL PRIMARY KEY, item int NULL)";
    const touch =
      sites[1] === "sqlite"
        ? "CREATE TRIGGER touch AFTER INSERT ON note BEGIN UPDATE item SET stock = 7 WHERE id = NEW.item; END"
        : "CREATE TRIGGER touch ON note AFTER INSERT AS UPDATE item SET stock = 7 WHERE id IN (SELECT item FROM inserted)";
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: [ITEM, NOTE, items([2, 3])] });
    await branch.exec(touch);
    await hub.exec("UPDATE item SET name = 'hub' WHERE id = 3", "INSERT INTO note VALUES (1, 3)");
    await world.sync();
    await world.sync();
    await expectBoth(ITEMS, [
      [2, "item 2", 0],
      [3, "hub", 7],
    ]);
  });

  test("what a branch's own cascade makes of the hub's update is sent", async () => {
    const tag = "CREATE TABLE tag (id int NOT NULL PRIMARY KEY, code int NOT NULL UNIQUE)";
    const note = (reference) => `CREATE TABLE note (id int NOT NULL PRIMARY KEY, code int NULL ${reference})`;
    const { hub, world, expectBoth } = await loadedBranch(sites, {
      hub: [tag, note(""), "INSERT INTO tag VALUES (1, 10)", "INSERT INTO note VALUES (1, 10)"],
      branch: [tag, note("REFERENCES tag (code) ON UPDATE CASCADE")],
    });
    await hub.exec("UPDATE tag SET code = 11", "INSERT INTO note VALUES (2, NULL)");
    await world.sync();
    await world.sync();
    await expectBoth("SELECT id, code FROM note ORDER BY id", [
      [1, 11],
      [2, null],
    ]);
  });

  test("what the application writes during the first load is sent, and a row that the hub has too is a conflict", async () => {
    const made = await hubAndBranch(sites, { hub: [ITEM, items(upTo(6))] }, {}, { pageRows: 2 });
    const { branch, world, expectBoth, kept } = made;
    await world.setup();
    const { write } = branch.adapter;
    onTestFinished(() => void Object.assign(branch.adapter, { write }));
    branch.adapter.write = async (...args) => {
      const result = await write(...args);
      if (`${await branch.rows("SELECT COUNT(*) FROM item")}` === "2")
        await branch.exec(
          "UPDATE item SET stock = 1 WHERE id = 1",
          "INSERT INTO item VALUES (5, 'own', 0), (7, 'own', 0)",
        );
      return result;
    };
    await world.sync();
    await expectBoth("SELECT id, name, stock FROM item WHERE id IN (1, 5, 7) ORDER BY id", [
      [1, "item 1", 1],
      [5, "item 5", 0],
      [7, "own", 0],
    ]);
    expect(await kept("item")).toEqual(["conflict 5"]);
  });

  test.runIf(sites[1] !== "sqlite")("a table that is truncated just after its load is fetched again", async () => {
    const { branch, world, expectBoth } = await hubAndBranch(sites, { hub: [ITEM, items(upTo(3))] });
    await bringBatch(await world.setup());
    expect(await branch.rows("SELECT COUNT(*) FROM item")).toEqual([[3]]);
    await branch.exec("TRUNCATE TABLE item");
    await world.sync();
    await expectBoth("SELECT COUNT(*) FROM item", [[3]]);
  });
});
