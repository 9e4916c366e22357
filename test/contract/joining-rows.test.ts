import { describe, expect, test } from "vitest";
import { ENGINES } from "../support/databases.ts";
import { oneLink } from "../support/world.ts";

const SALE = ["CREATE TABLE sale (id AUTO_KEY, ticket int NOT NULL)", "INSERT INTO sale (ticket) VALUES (7)"];

describe.each(ENGINES)("on %s", (engine) => {
  test("a table that joins with mapped ids does not double the rows that were copied by hand", async () => {
    const { target, world, options } = await oneLink(
      [engine, engine],
      ["CREATE TABLE client (id AUTO_KEY, n int NULL)", ...SALE],
      {
        link: { ids: "mapped", tables: ["client"] },
        target: SALE,
      },
    );
    await (await world.setup()).sync();
    world.configure({ main: { ...options, tables: ["client", "sale"] } });
    expect((await world.plan()).problems).toMatchObject([{ code: "target-not-empty" }]);
    world.configure({ main: { ...options, tables: ["client", { name: "sale", key: ["ticket"] }] } });
    await (await world.setup({ adopt: true })).sync();
    expect(await target.rows("SELECT ticket FROM sale")).toEqual([[7]]);
  });
});
