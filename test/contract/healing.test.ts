import { describe, expect, test } from "vitest";
import { CAPTURES } from "../support/databases.ts";
import { ITEM, ITEMS, insertEach } from "../support/sql.ts";
import { loadedLink } from "../support/world.ts";

const CHECKED = ITEM.replace("v int NULL", "v int NULL CHECK (v >= 0)");
const FAMILY = [
  "CREATE TABLE parent (id int NOT NULL PRIMARY KEY)",
  "CREATE TABLE child (id int NOT NULL PRIMARY KEY, parent int NOT NULL REFERENCES parent (id))",
  insertEach("parent", 1, 9, (n) => n),
];

/** Each statement becomes a batch, and none is applied. */
async function capture({ source, world }, ...statements) {
  for (const sql of statements) {
    await source.exec(sql);
    await world.tick();
  }
}

/** As `run` does it: the timer and the queue, with no request. */
async function unattended({ world }, turns = 1) {
  for (let turn = 0; turn < turns; turn++) {
    await world.tick();
    await world.deliver();
  }
  return world.link().status();
}

const commits = (world) => world.events.filter(({ type }) => type === "applied").length;

describe.each(CAPTURES)("healing on %s by %s", (...way) => {
  async function blocked(options = {}) {
    const made = await loadedLink(way, [ITEM, insertEach("item", 1, 9)], { target: [CHECKED], ...options });
    await capture(made, "INSERT INTO item VALUES (20, -1), (21, 1)");
    expect(await unattended(made)).toMatchObject({ state: "blocked", key: "20" });
    return made;
  }

  test.each([
    ["corrected", "UPDATE item SET v = 1 WHERE id = 20", {}],
    ["deleted", "DELETE FROM item WHERE id = 20", {}],
    ["corrected behind more than memory holds", "UPDATE item SET v = 1 WHERE id = 20", { partBytes: 20 }],
  ])("a row that is %s at the source unblocks the link, in one commit", async (_, correction, limits) => {
    const made = await blocked({ limits });
    const before = commits(made.world);
    await capture(
      made,
      insertEach("item", 30, 60),
      "DELETE FROM item WHERE id IN (2, 31)",
      "INSERT INTO item VALUES (2, 0)",
    );
    expect(await unattended(made)).toMatchObject({ state: "blocked" });
    expect(await made.target.rows("SELECT COUNT(*) FROM item")).toEqual([[9]]);

    await capture(made, correction);
    expect(await unattended(made)).toMatchObject({ state: "ok" });
    await made.expectSame(ITEMS);
    expect([commits(made.world) - before, made.world.poison.length]).toEqual([1, 1]);
  });

  test("status names the row that is still refused, and a sync waits for its correction", async () => {
    const { source, world } = await blocked();
    await source.exec("UPDATE item SET v = -v WHERE id >= 20");
    expect(await world.settle()).toMatchObject([{ state: "blocked", key: "21" }]);
    await source.exec("UPDATE item SET v = 0");
    await world.sync();
  });

  test("a mended target is tried again after growing pauses, with no more poison", async () => {
    const made = await loadedLink(way, FAMILY);
    await made.target.exec("DELETE FROM parent WHERE id = 1");
    await capture(made, "INSERT INTO child VALUES (1, 1)");
    const tries = new Set();
    for (let turn = 0; turn < 30; turn++) {
      await made.world.tick();
      if (made.world.storage.queue.length > 0) tries.add(turn);
      await made.world.deliver();
    }
    expect([...tries]).toEqual([0, 6, 12, 24]);
    await made.target.exec("INSERT INTO parent VALUES (1)");
    expect(await unattended(made, 20)).toMatchObject({ state: "ok" });
    expect(made.world.poison).toHaveLength(1);
  });

  test("a refused row of a reload heals too, and what the reload overwrites is kept", async () => {
    const made = await blocked({ limits: { pageRows: 4 } });
    await made.target.exec("UPDATE item SET v = 77 WHERE id = 9");
    await made.world.link().requestResync([]);
    expect(await made.world.settle()).toMatchObject([{ state: "blocked", key: "20" }]);
    await made.source.exec("UPDATE item SET v = 5 WHERE id IN (9, 20)");
    await made.world.sync();
    await made.expectSame(ITEMS);
    expect(await made.world.history("item", "9")).toMatchObject([{ row: { v: "77" } }]);
  });

  test("a verification that waited behind the refused batch is made again", async () => {
    const made = await blocked();
    await made.target.exec("UPDATE item SET v = 77 WHERE id = 9");
    const ticket = await made.world.link().requestVerify(false);
    await unattended(made);
    await capture(made, "DELETE FROM item WHERE id = 20");
    await unattended(made, 3);
    expect((await made.world.link().verification(ticket)).tables).toMatchObject([{ keys: [{ key: "9" }] }]);
  });

  test("a row's own columns follow it through key changes that are joined", async () => {
    const made = await blocked({ target: [CHECKED.replace(/\)$/, ", own int NULL)")] });
    await made.target.exec("UPDATE item SET own = 7 WHERE id = 1");
    await capture(made, ...[1, 101].map((id) => `UPDATE item SET id = id + 100 WHERE id = ${id}`));
    await capture(made, "DELETE FROM item WHERE id = 20");
    await made.world.sync();
    await made.expectSame("SELECT id, v FROM item ORDER BY id");
    if (way[1] === "trigger") expect(await made.target.rows("SELECT id FROM item WHERE own = 7")).toEqual([[201]]);
  });

  test("an archive's refused row that the source has lost is parked by a resync of its table", async () => {
    const { source, target, world } = await blocked({ link: { apply: "append" } });
    await source.exec("DELETE FROM item WHERE id >= 20");
    await world.link().requestResync(["item"]);
    expect(await world.sync()).toMatchObject({ parked: 1 });
    expect(await target.rows("SELECT id FROM item WHERE id >= 20")).toEqual([[21]]);
  });

  test.each(["repair", "resync"])("a %s brings back a parent that was deleted at the target", async (remedy) => {
    const made = await loadedLink(way, FAMILY, { limits: { pageRows: 4 } });
    const { world, target, expectSame } = made;
    await target.exec("DELETE FROM parent WHERE id = 7");
    await capture(made, "INSERT INTO child VALUES (1, 7)", "INSERT INTO parent VALUES (10)");
    expect(await unattended(made)).toMatchObject({ state: "blocked", code: "row-refused" });

    if (remedy === "resync") await world.link().requestResync(["parent"]);
    else {
      const tables = [{ count: 1, keys: [{ key: "7", kind: "missing" }] }];
      expect(await world.verify({ repair: true })).toMatchObject({ repaired: true, tables });
    }
    await world.sync();
    await expectSame("SELECT * FROM parent ORDER BY id", "SELECT * FROM child");
    expect(await world.verify()).toMatchObject({ equal: true });
  });

  test("a repair that cannot help claims nothing", async () => {
    const { world } = await blocked();
    expect(await world.verify({ repair: true })).toBeUndefined();
    expect(await world.link().status()).toMatchObject({ state: "blocked", key: "20" });
  });

  test("waiting batches are applied in one commit, as far as --until, with every history entry", async () => {
    const made = await loadedLink([way[0], "trigger"], [ITEM, insertEach("item", 1, 1)], { link: { history: true } });
    const { world, target } = made;
    const before = commits(world);
    await capture(made, ...[2, 3, 4].map((v) => `UPDATE item SET v = ${v}`));
    const until = world.now;
    await capture(made, ...[5, 6].map((v) => `UPDATE item SET v = ${v}`));

    await world.link().rollForward(until);
    expect(await target.rows(ITEMS)).toEqual([[1, 4]]);
    await world.sync();
    expect(commits(world) - before).toBe(2);
    expect((await world.history("item", "1")).map((entry) => entry.new)).toEqual(["2", "3", "4", "5", "6"]);
  });

  test("a key that is spelt one way, another and the first again keeps its row", async () => {
    const nocase = way[0] === "sqlite" ? " COLLATE NOCASE" : "";
    const made = await loadedLink(way, [
      `CREATE TABLE tag (name nvarchar(9)${nocase} NOT NULL PRIMARY KEY)`,
      "INSERT INTO tag VALUES ('ab'), ('cd')",
    ]);
    const rename = (from, to) => `UPDATE tag SET name = '${to}' WHERE name = '${from}'`;
    await capture(made, rename("ab", "Ab"), rename("Ab", "ab"), rename("cd", "Cd"), rename("Cd", "CD"));
    await made.world.sync();
    expect(await made.target.rows("SELECT name FROM tag ORDER BY name")).toEqual([["ab"], ["CD"]]);
  });

  test("a branch catches up in one commit, and keeps its own edit", async () => {
    const made = await loadedLink(way, [ITEM, insertEach("item", 1, 3)], { link: { twoWay: "hubWins" } });
    const before = commits(made.world);
    await capture(
      made,
      "INSERT INTO item VALUES (4, 4)",
      "DELETE FROM item WHERE id = 1",
      "UPDATE item SET v = 9 WHERE id = 4",
    );
    await made.target.exec("UPDATE item SET v = 0 WHERE id = 2");
    await made.world.deliver();
    expect(commits(made.world) - before).toBe(1);
    await made.world.sync();
    expect(String(await made.source.rows(ITEMS))).toBe("2,0,3,3,4,9");
    await made.expectSame(ITEMS);
  });

  test("a backlog is read in bundles, and arrives whole", async () => {
    const made = await loadedLink(way, [ITEM], { limits: { bundledBatches: 4, bundleStep: 2 } });
    await capture(made, ...Array.from({ length: 12 }, (_, v) => `INSERT INTO item VALUES (${v}, ${v})`));
    // Batches 3 to 12 can now come only from their bundles.
    const { files } = made.world.storage;
    for (const name of files.keys()) if (/batches\/0+([3-9]|1[0-2])$/.test(name)) files.delete(name);
    await made.world.deliver();
    await made.expectSame(ITEMS);
    expect(made.world.events.filter(({ type }) => type === "reloading")).toEqual([]);
  });

  test.each([
    ["lost", () => undefined],
    ["of other batches", (text) => text.replaceAll(/"previous":"/g, '"previous":"other')],
  ])("a backlog whose bundles are %s is still one transaction", async (_, damage) => {
    const made = await loadedLink(way, [ITEM], { limits: { bundledBatches: 4, bundleStep: 2 } });
    await capture(made, ...Array.from({ length: 12 }, (_, v) => `INSERT INTO item VALUES (${v}, ${v})`));
    const { files } = made.world.storage;
    const bundles = [...files].filter(([name]) => name.includes("/bundles/"));
    expect(bundles).toHaveLength(3);
    for (const [name, file] of bundles) {
      if (damage(file.text)) files.set(name, { ...file, text: damage(file.text) });
      else files.delete(name);
    }
    made.world.events.length = 0;
    await made.world.deliver();
    await made.expectSame(ITEMS);
    expect(made.world.events).toMatchObject([{ type: "applied", batch: 13 }]);
  });

  test("a batch that is lost between a refused one and its correction causes a reload", async () => {
    const made = await loadedLink(way, [ITEM], { target: [CHECKED] });
    await capture(made, "INSERT INTO item VALUES (1, -1)", "INSERT INTO item VALUES (2, 2)", "UPDATE item SET v = 3");
    const { files } = made.world.storage;
    files.delete([...files.keys()].find((name) => /batches\/0+3$/.test(name)));
    await unattended(made);
    expect(await unattended(made)).toMatchObject({ state: "ok" });
    await made.expectSame(ITEMS);
  });

  test("the batches before a refused one are applied", async () => {
    const made = await loadedLink(way, [ITEM], { target: [CHECKED] });
    await capture(made, ...[1, 2, 3, 4, 5, -6, 7].map((v) => `INSERT INTO item VALUES (${v}, ${v})`));
    expect(await unattended(made)).toMatchObject({ state: "blocked", key: "-6" });
    expect(await made.target.rows("SELECT COUNT(*) FROM item")).toEqual([[5]]);
  });
});
