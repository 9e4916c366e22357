import { describe, expect, test } from "vitest";
import { operate } from "../../lib/sync/operations/link.ts";
import { createDatabase } from "../support/databases.ts";
import { ITEM, ITEMS } from "../support/sql.ts";
import { loadedLink, World } from "../support/world.ts";

const SQLITE = ["sqlite", "trigger"];
const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const never = () => false;

async function run(world, periods) {
  for (let i = 0; i < periods; i++) {
    await world.tick();
    await world.deliver();
  }
}

describe.each([
  ["ahead", DAY],
  ["behind", -DAY],
])("after a sync with its clock a day %s", (_, error) => {
  async function misdated(link = {}) {
    const made = await loadedLink(SQLITE, [ITEM], { link });
    made.world.now += error;
    await made.source.exec("INSERT INTO item VALUES (1, 1)");
    await made.world.sync();
    await made.world.verify();
    made.world.now -= error;
    return made;
  }

  test("lag is not hidden, and both sides are captured on schedule", async () => {
    const { source, target, world, expectSame } = await misdated({ twoWay: "hubWins" });
    const status = await world.link().status();
    expect([status.lagSeconds > 3_600, status.attention]).toMatchObject([true, [{ kind: "silent" }]]);
    await source.exec("INSERT INTO item VALUES (2, 2)");
    await target.exec("INSERT INTO item VALUES (3, 3)");
    await run(world, 1);
    expect(await source.rows(ITEMS)).toHaveLength(3);
    await expectSame(ITEMS);
    expect(await world.link().status()).toMatchObject({ state: "ok", lagSeconds: 0, attention: [] });
  });

  test("a batch whose message was lost is announced again", async () => {
    const { source, world, expectSame } = await misdated();
    await source.exec("INSERT INTO item VALUES (2, 2)");
    world.now += error;
    await world.tick();
    world.now -= error;
    world.storage.queue = [];
    await run(world, 4);
    expect(await source.rows(ITEMS)).toHaveLength(2);
    await expectSame(ITEMS);
  });

  test("verification and housekeeping keep their schedules", async () => {
    const { source, target, world } = await misdated({ verifyEvery: "1h" });
    await target.exec("UPDATE item SET v = 9");
    await source.exec("INSERT INTO item VALUES (2, 2), (3, 3), (4, 4)");
    for (let i = 0; i < 2; i++) {
      world.now += 61 * MINUTE;
      await run(world, 2);
    }
    expect((await world.link().status()).attention).toMatchObject([{ kind: "differences", count: 1 }]);
    expect(await source.rows("SELECT COUNT(*) FROM rowferry_log")).toEqual([[1]]);
  });
});

describe.each([
  ["two-way", { twoWay: "hubWins" }],
  ["one-way", {}],
])("a %s link with an agent", (_, options) => {
  test.each([
    ["the agent north", 0],
    ["the function app", 1],
  ])("shows when %s has gone silent", async (who, alive) => {
    const [hub, branch] = [await createDatabase("sqlite", ITEM), await createDatabase("sqlite")];
    const entry = { l: { from: "hub", to: "branch", tables: ["*"], ...options } };
    const world = new World({ hub, branch }, entry);
    await (await world.setup()).sync();
    const { link } = world.link();
    const divided = { ...link, to: { ...link.to, agent: "north" } };
    const sides = [undefined, "north"].map((agent) => operate(divided, { ...world.services, agent }));
    for (let i = 0; i < 30; i++) await world.tick(sides);
    expect(await sides[0].status()).toMatchObject({ lagSeconds: 0, attention: [] });

    for (let i = 0; i < 18; i++) await world.tick([sides[alive]]);
    const { attention, lagSeconds } = await sides[0].status();
    expect(attention).toMatchObject([{ kind: "silent", remedy: expect.stringContaining(who) }]);
    expect(lagSeconds).toBe(options.twoWay || alive ? 170 : 0);
  });
});

test.each(["10s", "manual"])("a branch's backlog counts as lag from its first piece (every: %s)", async (every) => {
  const options = { link: { twoWay: "hubWins", every }, limits: { pieceRows: 2 } };
  const { source, target, world } = await loadedLink(SQLITE, [ITEM], options);
  await target.exec("INSERT INTO item VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6), (7, 7)");
  const arrived = async () => (await source.rows("SELECT id FROM item")).length;
  await world.link().requestSync();
  await world.tick();
  const began = world.now;
  for (const rows of [2, 4]) {
    world.now += 4_000;
    for (let i = 0; i < 20 && (await arrived()) < rows; i++) await world.deliver(1);
  }
  expect([await arrived(), world.now - began]).toEqual([4, 8_000]);
  expect(await world.link().status()).toMatchObject({ state: "ok", syncing: true, lagSeconds: 8 });
  expect([await world.sync(), await arrived()]).toMatchObject([{ lagSeconds: 0 }, 7]);
});

test("a capture that is cut off every time counts as lag", async () => {
  const { world } = await loadedLink(SQLITE, [ITEM]);
  for (let i = 0; i < 6; i++) {
    world.now += 10_000;
    await new Promise((started) => {
      const database = () => new Promise(() => started(undefined));
      operate(world.link().link, { ...world.services, database }).tick(never);
    });
  }
  expect(await world.link().status()).toMatchObject({ lagSeconds: 50 });
});

test("a clock that is a year ahead of storage's prunes no kept row and no batch", async () => {
  const { source, target, world } = await loadedLink(SQLITE, [ITEM, "INSERT INTO item VALUES (1, 1)"], {
    link: { twoWay: "hubWins" },
  });
  await source.exec("UPDATE item SET v = 2");
  await target.exec("UPDATE item SET v = 3");
  await world.sync();
  const files = [...world.storage.files.keys()];
  for (const entity of world.storage.records.values()) entity.times = { written: world.now, read: world.now };
  world.now += 365 * DAY;
  await world.sync();
  expect(await world.history("item")).toMatchObject([{ kind: "conflict", row: { v: "3" } }]);
  expect([...world.storage.files.keys()]).toEqual(expect.arrayContaining(files));
});
