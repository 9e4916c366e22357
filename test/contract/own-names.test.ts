// An application's tables may have the names of rowferry's own, which live in another schema.
import { describe, expect, test } from "vitest";
import { PAIRINGS } from "../support/databases.ts";
import { oneLink } from "../support/world.ts";

const NAMES = ["kept", "notes", "seen", "ledger", "history", "log"];
const NAMESAKES = [
  ...NAMES.flatMap((name) => [
    `CREATE TABLE ${name} (id nvarchar(9) NOT NULL PRIMARY KEY, reason nvarchar(9) NULL)`,
    `INSERT INTO ${name} VALUES ('a', 'mine')`,
  ]),
  "CREATE TABLE child (id int NOT NULL PRIMARY KEY, seen nvarchar(9) NOT NULL REFERENCES seen (id))",
];
const ITEM = "CREATE TABLE item (id int NOT NULL PRIMARY KEY)";

describe.each(PAIRINGS)("from %s to %s", (...pairing) => {
  test.each([{}, { twoWay: "hubWins" }])(
    "tables named like rowferry's own are made and filled, with %j",
    async (link) => {
      const { source, target, world, expectSame } = await oneLink(pairing, [ITEM], { link });
      await (await world.setup()).sync();
      await source.exec(...NAMESAKES);
      await (await world.setup()).sync();
      await expectSame(...NAMES.map((name) => `SELECT * FROM ${name}`));
      for (const site of [source, target]) {
        const child = (await site.adapter.describe()).find(({ name }) => name.name === "child");
        expect(child.foreignKeys.map(({ parent }) => parent.schema)).toEqual([child.name.schema]);
      }
    },
  );

  test("setup refuses to write a table to one of rowferry's own", async () => {
    const as = pairing[1] === "sqlite" ? "rowferry_kept" : "rowferry.kept";
    const { world } = await oneLink(pairing, [ITEM], { link: { tables: [{ name: "item", as }] } });
    expect((await world.plan()).problems[0]).toMatchObject({ code: "table-unsupported" });
  });
});
