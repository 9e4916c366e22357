import { describe, expect, test } from "vitest";
import { renameColumn } from "../support/migrations.ts";
import { DEFAULT_SITES, expectQuiet, loadedBranch } from "../support/offices.ts";

const SCHEMA = [
  "CREATE TABLE client (id int NOT NULL PRIMARY KEY, name nvarchar(9) NULL, phone nvarchar(9) NULL, fax nvarchar(9) NULL)",
  "INSERT INTO client VALUES (1, 'Ann', 'p1', 'f1'), (2, 'Bob', 'p2', 'f2'), (3, 'Cy', 'p3', 'f3')",
];

describe.each(DEFAULT_SITES)("hub on %s, branch on %s", (...sites) => {
  test.each(["phone", "fax"])("a row that an edit brings back has no old value in a new %s", async (name) => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SCHEMA }, { twoWay: "branchWins" });
    await hub.exec(`ALTER TABLE client DROP COLUMN ${name}`, `ALTER TABLE client ADD ${name} nvarchar(9) NULL`);
    await hub.exec("DELETE FROM client WHERE id = 1", `UPDATE client SET ${name} = 'new' WHERE id = 3`);
    await branch.exec("UPDATE client SET name = 'Edited' WHERE id <> 2");
    await (await world.setup()).sync();
    await expectBoth(`SELECT name, ${name} FROM client ORDER BY id`, [
      ["Edited", null],
      ["Bob", null],
      ["Edited", "new"],
    ]);
    await expectQuiet(world);
  });

  test("an unsent value is not restored into the column that replaced its own", async () => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SCHEMA });
    await branch.exec("UPDATE client SET phone = 'unsent' WHERE id = 1");
    await hub.exec("ALTER TABLE client DROP COLUMN phone", "ALTER TABLE client ADD phone nvarchar(9) NULL");
    await (await world.setup()).sync();
    const [{ id }] = (await world.link().conflicts()).conflicts;
    await expect(world.link().resolve([id], "restore")).rejects.toThrow(/no longer has phone, or has another/);
    await world.sync();
    await expectBoth("SELECT phone FROM client WHERE id = 1", [[null]]);
    const { conflicts } = await world.link().conflicts();
    expect(conflicts).toMatchObject([{ id, actions: ["dismiss"] }]);
    expect(conflicts[0].loser).toEqual({ id: "1", phone: "unsent" });
  });

  test("a new row that had a value in a dropped column can be recognised once it has its id", async () => {
    const hubSchema = ["CREATE TABLE client (id AUTO_KEY, name nvarchar(9) NULL, fax nvarchar(9) NULL)"];
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: hubSchema }, { ids: "temporary" });
    await branch.exec("INSERT INTO client (id, name, fax) VALUES (-1, 'Di', 'f4')");
    await hub.exec("ALTER TABLE client DROP COLUMN fax");
    await (await world.setup()).sync();
    await expectBoth("SELECT name FROM client WHERE id > 0", [["Di"]]);
    expect((await world.link().conflicts()).conflicts).toMatchObject([
      {
        cause: expect.stringContaining("may have another key"),
        columns: ["fax"],
        loser: { id: "-1", name: "Di", fax: "f4" },
        actions: ["dismiss"],
      },
    ]);
  });

  test.each(["in flight", "unsent"])(
    "a row that an edit brings back after a swap of two names has each value in its own column (%s)",
    async (when) => {
      const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SCHEMA }, { twoWay: "branchWins" });
      await branch.exec("UPDATE client SET name = 'Edited' WHERE id = 1");
      if (when === "in flight") await world.tick();
      const rename = (from, to) => renameColumn(hub, "client", from, to);
      await hub.exec(rename("phone", "spare"), rename("fax", "phone"), rename("spare", "fax"));
      await hub.exec("DELETE FROM client WHERE id = 1");
      await (await world.setup()).sync();
      await expectBoth("SELECT name, phone, fax FROM client ORDER BY id", [
        ["Edited", "f1", "p1"],
        ["Bob", "f2", "p2"],
        ["Cy", "f3", "p3"],
      ]);
      await expectQuiet(world);
    },
  );

  test.each([
    ["a plain rename", [["phone", "tel"]], "tel, fax"],
    [
      "two renames",
      [
        ["phone", "tel"],
        ["tel", "line"],
      ],
      "line, fax",
    ],
  ])("so it has after the swap and %s", async (_, renames, columns) => {
    const { hub, branch, world, expectBoth } = await loadedBranch(sites, { hub: SCHEMA }, { twoWay: "branchWins" });
    await branch.exec("UPDATE client SET name = 'Edited' WHERE id = 1");
    const rename = (from, to) => renameColumn(hub, "client", from, to);
    await hub.exec(rename("phone", "spare"), rename("fax", "phone"), rename("spare", "fax"));
    await hub.exec("DELETE FROM client WHERE id = 1");
    await world.setup();
    for (const [from, to] of renames) {
      await hub.exec(rename(from, to));
      await world.setup();
    }
    await world.sync();
    await expectBoth(`SELECT name, ${columns} FROM client ORDER BY id`, [
      ["Edited", "f1", "p1"],
      ["Bob", "f2", "p2"],
      ["Cy", "f3", "p3"],
    ]);
    await expectQuiet(world);
  });
});
