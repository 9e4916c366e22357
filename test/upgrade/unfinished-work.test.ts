import { describe, expect, test } from "vitest";
import { expectQuiet } from "../support/offices.ts";
import { openFixture } from "./fixture.ts";

const statusOf = (world, name) => world.link(name).status();
const historyOf = (world, name, table) => world.history(table, undefined, world.link(name));
const epochs = ({ storage }) =>
  Object.fromEntries(
    [...storage.records]
      .filter(([key]) => key.includes("/watermark "))
      .map(([key, { json }]) => [key, JSON.parse(json).batch.epoch]),
  );

describe.each([1, 2])("of format %i", (format) => {
  test("status and history are read as they were left", async () => {
    const { world } = await openFixture(format);
    expect(await statusOf(world, "waiting")).toMatchObject({ captured: 3, applied: 1 });
    expect(await statusOf(world, "blocked")).toMatchObject({
      state: "blocked",
      code: format === 1 ? "unclassified" : "row-refused",
      key: "2",
      captured: 3,
      applied: 1,
    });
    expect(await statusOf(world, "parked")).toMatchObject({ state: "ok", parked: 2 });
    expect(await statusOf(world, "loading")).toMatchObject({ captured: 2, applied: 1, tables: [{ rowsRead: 8 }] });
    expect(await statusOf(world, "staff.hub.north")).toMatchObject({ state: "ok", conflicts: 1 });
    expect(await historyOf(world, "parked", "stock")).toHaveLength(2);
  });

  test.each([
    ["without setup", async () => {}],
    ["after setup", (world) => world.setup()],
  ])("unfinished work carries on %s, and nothing is reloaded", async (_, upgrade) => {
    const { world, shop, reports, hub, north, south } = await openFixture(format);
    const expectCopied = async (...tables) => {
      for (const sql of tables.map((table) => `SELECT * FROM ${table} ORDER BY id`))
        expect(await reports.rows(sql)).toEqual(await shop.rows(sql));
    };
    const expectEverywhere = async (sql, rows) => {
      for (const site of [hub, north, south]) expect(await site.rows(sql)).toEqual(rows);
    };
    const epochsBefore = epochs(world);
    await upgrade(world);

    const stuck = (await world.settle()).filter(({ state, parked }) => state !== "ok" || parked > 0);
    expect(stuck).toMatchObject([
      { name: "blocked", code: "row-refused", state: "blocked", key: "2" },
      { name: "parked", state: "ok", parked: 2 },
    ]);
    await expectCopied("product", "archive", "reading", "vehicle");
    expect((await historyOf(world, "waiting", "product")).filter(({ column }) => column === "price")).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ kind: "update", key: "1" }),
        expect.objectContaining({ kind: "delete", key: "2" }),
      ]),
    );
    expect(
      await reports.rows("SELECT c.id, name, item FROM customer c LEFT JOIN sale s ON s.customer = c.id ORDER BY c.id"),
    ).toEqual([
      [1, "Ann", "kettle"],
      [2, "Own", null],
      [3, "Robert", "teapot"],
    ]);
    await expectEverywhere(
      "SELECT t.name, p.name, phone FROM team t LEFT JOIN person p ON p.team = t.id ORDER BY t.name, p.name",
      [
        ["Dock", "Fay", null],
        ["Lab", "Eve", null],
        ["Office", null, null],
        ["Yard", "Bea", "hub"],
        ["Yard", "Calvin", "201"],
      ],
    );
    await expectEverywhere("SELECT id, title FROM ticket ORDER BY id", [
      [1, "first"],
      [2, "applied"],
      [3, "unsent"],
    ]);
    expect(await historyOf(world, "staff.hub.north", "person")).toMatchObject([
      { kind: "conflict", row: { phone: "north" } },
    ]);

    await reports.exec("DELETE FROM invoice WHERE id = 99");
    await shop.exec("UPDATE stock SET quantity = 0 WHERE id = 2", "DELETE FROM stock WHERE id = 3");
    expect(await world.link("blocked").replay("person")).toBe("replayed");
    await world.deliver();
    await expectCopied("invoice");
    await world.sync();
    await expectCopied("stock");
    await expectQuiet(world);

    const statuses = await Promise.all(world.links.map((link) => link.status()));
    const attention = statuses.flatMap(({ name, attention }) =>
      attention.map(({ kind, count }) => [name, kind, count]),
    );
    expect(attention).toEqual([["staff.hub.north", "conflicts", 1]]);
    expect(epochs(world)).toEqual(epochsBefore);
    expect(world.events.filter(({ type }) => type === "reloading")).toEqual([]);
    const loaded = world.events.filter(({ type, link }) => type === "captured" && link === "loading");
    expect(
      loaded.reduce((sum, { rows }) => sum + rows, 0),
      "the last page, and the row that changed",
    ).toBe(5);

    for (const link of world.links) expect(await world.verify({ link })).toMatchObject({ equal: true });
  });

  test("conflicts and parked rows are listed, and can be resolved", async () => {
    const { world, hub, north, south } = await openFixture(format);
    const [staff, parked] = [world.link("staff.hub.north"), world.link("parked")];
    const [conflict] = (await staff.conflicts()).conflicts;
    expect(conflict).toMatchObject({
      key: "1",
      columns: ["phone"],
      winner: { phone: "hub" },
      loser: { phone: "north" },
    });
    await hub.exec("UPDATE person SET name = 'Beatrice' WHERE id = 1");
    await staff.resolve([conflict.id], "restore");
    const { conflicts } = await parked.conflicts();
    expect(conflicts.map(({ loser }) => loser.quantity)).toEqual(["-1", "-2"]);
    await parked.resolve([conflicts[0].id], "dismiss");

    await world.settle();
    for (const site of [hub, north, south])
      expect(await site.rows("SELECT phone FROM person WHERE name = 'Beatrice'")).toEqual([["north"]]);
    expect(await staff.status()).toMatchObject({ conflicts: 0 });
    expect(await parked.status()).toMatchObject({ parked: 1 });
  });
});
