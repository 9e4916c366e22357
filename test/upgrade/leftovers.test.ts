import { expect, test } from "vitest";
import { countNotes, notesText } from "../support/notes.ts";
import { expectQuiet } from "../support/offices.ts";
import { openFixture } from "./fixture.ts";
import { leftoverLinks } from "./leftovers.js";

async function open() {
  const made = await openFixture(2, leftoverLinks());
  const expectBoth = async (table, ...names) => {
    for (const site of [made.depot, made.van])
      expect((await site.rows(`SELECT name FROM ${table} ORDER BY name`)).flat()).toEqual(names);
  };
  return { ...made, expectBoth };
}

test("a table that had returned emptied, or been adopted, is loaded before the branch sends any of it", async () => {
  const { world, expectBoth } = await open();
  await world.sync();
  await expectBoth("fuel", "Diesel", "Petrol");
  await expectBoth("tool", "Jack", "Pump");
  await expectQuiet(world);
});

test.each([false, true])("tables that had left return whole (after housekeeping: %s)", async (swept) => {
  const { world, van, expectBoth } = await open();
  expect(await notesText(van)).toContain("Ann");
  if (swept) {
    await world.sync();
    expect(await notesText(van)).not.toContain("Ann");
  }
  world.configure(leftoverLinks("pay", "trip"));
  await (await world.setup({ adopt: true })).sync();
  await expectBoth("pay", "Ann", "Bob");
  await expectBoth("trip", "Depot", "First", "Van");
});

test("uninstalling a link takes with it what its departed tables had left", async () => {
  const { world, depot, van } = await open();
  await depot.exec("CREATE TABLE other (id int NOT NULL PRIMARY KEY)");
  world.configure({ ...leftoverLinks(), stays: { from: "depot", to: "van", tables: ["other"] } });
  await world.setup();
  await world.uninstall("fleet");
  expect(await countNotes(van, "bases", "ids", "source ids")).toEqual({});
});

test.each([false, true])("a slice goes on with its counters, deletes and moves (after setup: %s)", async (setUp) => {
  const { world, depot, kiosk } = await open();
  if (setUp) await world.setup();
  await depot.exec(
    "UPDATE shelf SET stock = stock - 5 WHERE id = 1",
    "DELETE FROM shelf WHERE id = 2",
    "UPDATE shelf SET store = 3 - store WHERE id > 2",
  );
  await world.sync();
  expect(await kiosk.rows("SELECT id, stock FROM shelf ORDER BY id")).toEqual([
    [1, 2],
    [4, 10],
  ]);
  expect(await world.link("stores").status()).toMatchObject({ conflicts: 0 });
});
