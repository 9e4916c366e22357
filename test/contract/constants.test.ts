import { describe, expect, test } from "vitest";
import { ENGINES } from "../support/databases.ts";
import { oneLink } from "../support/world.ts";

const SOURCE = ["CREATE TABLE t (id int NOT NULL PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)"];
const table = (rest) => `CREATE TABLE t (id int NOT NULL PRIMARY KEY, ${rest})`;

describe.each(ENGINES)("on %s", (engine) => {
  const linkTo = (target, add) => oneLink([engine, engine], SOURCE, { target, link: { add } });

  test.each([
    ["a constant", "tag nvarchar(9) NULL", "(tag)", { tag: "x" }],
    ["the source's name", "tag nvarchar(9) NULL", "(tag)", { tag: "@from" }],
    ["a constant that is not NULL", "tag nvarchar(9) NULL", "(tag) WHERE tag IS NOT NULL", { tag: "x" }],
    ["a constant and a default", "tag nvarchar(9) NULL, n int DEFAULT 1", "(tag, n)", { tag: "x" }],
    ["a default", "tag nvarchar(9) DEFAULT 'x'", "(tag)", undefined],
  ])("a unique index on %s is refused, until it has the key", async (_, columns, index, add) => {
    const { target, world, expectSame } = await linkTo([table(columns), `CREATE UNIQUE INDEX u ON t ${index}`], add);
    const unique = expect.objectContaining({ cause: expect.stringContaining("is unique on tag") });
    expect((await world.plan()).problems).toContainEqual(unique);
    await target.exec("DROP TABLE t", "CREATE TABLE t (id int NOT NULL, tag nvarchar(9) NULL, UNIQUE (tag, id))");
    await (await world.setup()).sync();
    await expectSame("SELECT id FROM t ORDER BY id");
  });

  test("a constant that refers to no row is refused until the row is there", async () => {
    const { target, world, expectSame } = await linkTo(
      ["CREATE TABLE region (id int NOT NULL PRIMARY KEY)", table("region int NULL REFERENCES region (id)")],
      { region: 7 },
    );
    expect((await world.plan()).problems).toMatchObject([{ remedy: expect.stringContaining("Insert the row for 7") }]);
    await target.exec("INSERT INTO region VALUES (7)");
    await (await world.setup()).sync();
    await expectSame("SELECT id FROM t ORDER BY id");
  });

  test("a constant may replace a unique column in a table that setup made", async () => {
    const { target, world, options } = await oneLink(
      [engine, engine],
      [table("mail nvarchar(9) NOT NULL UNIQUE"), "INSERT INTO t VALUES (1, 'a'), (2, 'b')"],
    );
    await (await world.setup()).sync();
    world.configure({ main: { ...options, tables: [{ name: "t", columns: { mail: false }, add: { mail: "x" } }] } });
    await (await world.setup()).sync();
    expect(await target.rows("SELECT mail FROM t")).toEqual([["x"], ["x"]]);
  });
});
