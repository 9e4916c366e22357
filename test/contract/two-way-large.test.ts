import { describe, expect, test } from "vitest";
import { backUp } from "../support/databases.ts";
import { DEFAULT_SITES, expectQuiet, loadedBranch, watchBatches } from "../support/offices.ts";

const SIZE = 20_000;
const text = (letter) => letter.repeat(SIZE);
const notes = ([engine]) => [
  `CREATE TABLE note (id int NOT NULL PRIMARY KEY, views int NOT NULL, body ${engine === "sqlite" ? "text" : "nvarchar(max)"} NULL)`,
  `INSERT INTO note VALUES (1, 0, '${text("a")}')`,
];
const NOTES = "SELECT views, body FROM note ORDER BY id";

/** How many large values reach storage during `work`. */
async function valuesStored(world, work) {
  const blobs = world.storage.blobs;
  let count = 0;
  world.storage.blobs = (...args) => {
    const inner = blobs.apply(world.storage, args);
    const counted = (method) => (name, json) => {
      count += String(json).match(/(\w)\1{19999}/g)?.length ?? 0;
      return inner[method](name, json);
    };
    return { ...inner, put: counted("put"), create: counted("create") };
  };
  await work();
  world.storage.blobs = blobs;
  return count;
}

describe.each(DEFAULT_SITES)("large values from %s to %s", (...sites) => {
  test("cross once, and not at all when another column changes", async () => {
    const { hub, branch, world, options, expectBoth } = await loadedBranch(sites, { hub: notes(sites) });
    const sync = () => {
      world.configure({ main: options });
      return world.sync();
    };
    await branch.exec(`INSERT INTO note VALUES (2, 0, '${text("b")}')`);
    expect(await valuesStored(world, sync)).toBe(1);
    await branch.exec("UPDATE note SET views = 1");
    expect(await valuesStored(world, sync)).toBe(0);

    await branch.exec("UPDATE note SET views = 2");
    await hub.exec(`UPDATE note SET body = '${text("c")}' WHERE id = 1`);
    await sync();
    await expectBoth(NOTES, [
      [2, text("c")],
      [2, text("b")],
    ]);
    expect(await world.history("note")).toEqual([]);
    await expectQuiet(world);
  });

  test.each(["hubWins", "branchWins"])("are whole in a row that the hub had deleted, under %s", async (twoWay) => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: notes(sites) }, { twoWay });
    await hub.exec("DELETE FROM note");
    await branch.exec("UPDATE note SET views = 1");
    await world.sync();
    const [conflict, ...others] = (await world.link().conflicts()).conflicts;
    expect(others).toEqual([]);
    if (twoWay === "hubWins") await world.link().resolve([conflict.id], "restore");
    await world.sync();
    await expectBoth(NOTES, [[1, text("a")]]);
  });
});

describe.each(DEFAULT_SITES)("a batch of large values from %s to %s that storage loses", (...sites) => {
  const EDITS = `UPDATE note SET body = '${text("b")}'; INSERT INTO note VALUES (2, 0, '${text("c")}'), (3, 0, '${text("d")}')`;
  const SENT = ["b", "c", "d"].map((letter) => [0, text(letter)]);
  const notesAt = sites[1] === "sqlite" ? "rowferry_notes" : "rowferry.notes";
  const loseParts = ({ storage: { files } }) => {
    const parts = [...files.keys()].filter((name) => name.includes("/up/parts/"));
    expect(parts).not.toEqual([]);
    for (const name of parts) files.delete(name);
  };

  async function lost() {
    const made = await loadedBranch(sites, { hub: notes(sites) }, {}, { partBytes: SIZE, fetchedBytes: 2 * SIZE });
    await made.branch.exec(EDITS);
    await made.world.tick();
    loseParts(made.world);
    const inOutbox = async () =>
      (await made.branch.rows(`SELECT body FROM ${notesAt} WHERE shelf LIKE 'outbox%'`)).join().match(/(\w)\1{19999}/g)
        ?.length ?? 0;
    return { ...made, inOutbox };
  }

  test("is read from the rows again, since the branch has kept only digests", async () => {
    const { world, expectBoth, inOutbox } = await lost();
    expect(await inOutbox()).toBe(0);
    await world.sync();
    await expectBoth(NOTES, SENT);
    expect(await world.history("note")).toEqual([]);
    await expectQuiet(world);
  });

  test("gives way to the edits made since, with no conflict", async () => {
    const { branch, world, expectBoth } = await lost();
    await branch.exec(`UPDATE note SET body = '${text("e")}' WHERE id = 1;
      UPDATE note SET views = 1 WHERE id = 2; DELETE FROM note WHERE id = 3`);
    await world.sync();
    await expectBoth(NOTES, [
      [0, text("e")],
      [1, text("c")],
    ]);
    expect(await world.history("note")).toEqual([]);
    await expectQuiet(world);
  });

  test("keeps the value that loses to the hub's", async () => {
    const { hub, world, expectBoth } = await lost();
    await hub.exec(`UPDATE note SET body = '${text("h")}'`);
    await world.sync();
    await expectBoth(NOTES, SENT.with(0, [0, text("h")]));
    expect(await world.history("note")).toMatchObject([
      { kind: "conflict", row: { body: expect.stringMatching(/^bbbb/) } },
    ]);
  });

  test("is kept whole the second time, and can then be published as it is", async () => {
    const { world, expectBoth, inOutbox } = await lost();
    for (let turn = 0; turn < 20 && (await inOutbox()) === 0; turn++)
      await (world.storage.queue.length > 0 ? world.deliver(1) : world.tick());
    expect(await inOutbox()).toBe(3);
    loseParts(world);
    const batches = watchBatches(world);
    await world.sync();
    await expectBoth(NOTES, SENT);
    expect(batches()).toEqual([3]);
  });

  test("adds its amounts once, and enters its new rows once", async () => {
    const id = sites[0] === "sqlite" ? "integer PRIMARY KEY AUTOINCREMENT" : "int IDENTITY PRIMARY KEY";
    const hub = [
      notes(sites)[0].replace("int NOT NULL PRIMARY KEY", id),
      `INSERT INTO note (views, body) VALUES (10, '${text("a")}')`,
    ];
    const made = await loadedBranch(
      sites,
      { hub },
      { tables: [{ name: "note", merge: { views: "add" } }], ids: "mapped" },
    );
    const { branch, world } = made;
    await branch.exec(`UPDATE note SET views = views + 1, body = '${text("b")}';
      INSERT INTO note (views, body) VALUES (0, '${text("c")}')`);
    await world.tick();
    loseParts(world);
    await branch.exec("UPDATE note SET views = views + 2");
    await made.hub.exec("UPDATE note SET views = views + 4");
    await world.sync();
    await made.expectBoth(NOTES, [
      [17, text("b")],
      [2, text("c")],
    ]);
    await expectQuiet(world);
  });
});

describe("large values", () => {
  const sites = ["sqlite", "sqlite", "trigger"];

  test("conflict when both sides change them, and a delete needs none", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: notes(sites) });
    await hub.exec(`UPDATE note SET body = '${text("h")}'`);
    await branch.exec(`UPDATE note SET body = '${text("b")}'`);
    await world.sync();
    await expectBoth(NOTES, [[0, text("h")]]);
    expect(await world.history("note")).toMatchObject([
      { kind: "conflict", row: { body: expect.stringMatching(/^bbbb/) } },
    ]);

    await branch.exec("DELETE FROM note");
    await world.sync();
    await expectBoth(NOTES, []);
    // A trigger log on SQL Server cannot tell the delete of a table's last row from a TRUNCATE, so the hub keeps a copy.
    const copies = sites[1] === "sqlserver" && sites[2] === "trigger" ? 1 : 0;
    expect(await world.history("note")).toHaveLength(1 + copies);
  });

  test("come back to a branch that has lost them in a restore", async () => {
    const { branch, world, expectBoth } = await loadedBranch(sites, { hub: notes(sites) });
    const restore = await backUp(branch);
    await branch.exec(`UPDATE note SET body = '${text("b")}'; INSERT INTO note VALUES (2, 0, '${text("c")}')`);
    await world.sync();
    await restore();
    await world.sync();
    await expectBoth(NOTES, [
      [0, text("b")],
      [0, text("c")],
    ]);
    await expectQuiet(world);
  });
});
