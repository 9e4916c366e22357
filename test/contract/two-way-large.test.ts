import { describe, expect, test } from "vitest";
import { backUp } from "../support/databases.ts";
import { DEFAULT_SITES, expectQuiet, loadedBranch } from "../support/offices.ts";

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
      count += json.match(/(\w)\1{19999}/g)?.length ?? 0;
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
