import { describe, expect, test } from "vitest";
import { settle } from "../../lib/sync/operations/settle.ts";
import { createDatabase, ENGINES } from "../support/databases.ts";
import { ITEM, ITEMS, insertEach } from "../support/sql.ts";
import { loadedLink, World } from "../support/world.ts";

const PARENT = "CREATE TABLE parent (id int NOT NULL PRIMARY KEY, v int NULL)";
const CHILD = "CREATE TABLE child (id int NOT NULL PRIMARY KEY, parent int NULL REFERENCES parent (id))";
const STRICT_PARENT = PARENT.replace("v int NULL", "v int NULL CHECK (v < 100)");
const ALL = { tables: ["*"], capture: "trigger" };

/** What `run` does in that many periods, with nobody asking for a sync. */
async function run(world, periods) {
  for (let i = 0; i < periods; i++) {
    await world.tick();
    await world.deliver();
  }
}

describe.each(ENGINES)("one sync on %s", (engine) => {
  test("brings each branch's row to every other branch", async () => {
    const hub = await createDatabase(engine, ITEM);
    const [a, b, c] = await Promise.all([1, 2, 3].map(() => createDatabase("sqlite")));
    const world = new World({ hub, a, b, c }, { l: { from: "hub", to: ["a", "b", "c"], twoWay: "hubWins", ...ALL } });
    await (await world.setup()).sync();
    for (const [i, branch] of [a, b, c].entries()) await branch.exec(`INSERT INTO item VALUES (${i}, 0)`);
    await world.sync();
    for (const site of [hub, a, b, c]) expect((await site.rows(ITEMS)).map(([id]) => id)).toEqual([0, 1, 2]);
  });

  test("reaches the last tier of a chain", async () => {
    const a = await createDatabase(engine, ITEM, insertEach("item", 1, 2));
    const [b, c, d] = await Promise.all([1, 2, 3].map(() => createDatabase("sqlite", ITEM)));
    const links = {
      cd: { from: "c", to: "d", ...ALL },
      bc: { from: "b", to: "c", ...ALL },
      ab: { from: "a", to: "b", ...ALL },
    };
    const world = new World({ a, b, c, d }, links);
    await (await world.setup()).sync();
    await a.exec("UPDATE item SET v = 7");
    await world.sync();
    expect(await d.rows(ITEMS)).toEqual(await a.rows(ITEMS));
  });

  test.each([
    ["sync", (world) => world.sync()],
    ["run", (world) => run(world, 1)],
  ])("lets in a parked child whose parent was corrected, under %s", async (_, go) => {
    const { source, world, expectSame } = await loadedLink([engine, "trigger"], [PARENT, CHILD], {
      link: { onRefused: "park" },
      target: [STRICT_PARENT, CHILD],
    });
    await source.exec("INSERT INTO parent VALUES (1, 500); INSERT INTO child VALUES (1, 1)");
    expect(await world.sync()).toMatchObject({ parked: 2, attention: [{ kind: "parked", count: 2 }] });
    await source.exec("UPDATE parent SET v = 5");
    await go(world);
    expect(await world.link().status()).toMatchObject({ parked: 0, attention: [] });
    await expectSame("SELECT * FROM child");
  });
});

describe("a child whose parent comes by another link", () => {
  async function twoLinks(onRefused) {
    const a = await createDatabase("sqlite", CHILD.replace(" REFERENCES parent (id)", ""));
    const b = await createDatabase("sqlite", PARENT);
    const t = await createDatabase("sqlite", PARENT, CHILD);
    const links = { children: { from: "a", to: "t", onRefused, ...ALL }, parents: { from: "b", to: "t", ...ALL } };
    const world = new World({ a, b, t }, links);
    await (await world.setup()).sync();
    await a.exec("INSERT INTO child VALUES (1, 1)");
    return { b, t, world };
  }

  test.each(["block", "park"])("arrives in one sync, with %s", async (onRefused) => {
    const { b, t, world } = await twoLinks(onRefused);
    await b.exec("INSERT INTO parent VALUES (1, 1)");
    await world.sync();
    expect(await t.rows("SELECT * FROM child")).toEqual([[1, 1]]);
  });

  test("is not tried while nothing arrives, and is soon after its parent does", async () => {
    const { b, t, world } = await twoLinks("park");
    await run(world, 5);
    const [before] = await t.rows("SELECT kept_at FROM rowferry_kept");
    await run(world, 5);
    expect(await t.rows("SELECT kept_at FROM rowferry_kept")).toEqual([before]);
    await b.exec("INSERT INTO parent VALUES (1, 1)");
    await run(world, 3);
    expect(await t.rows("SELECT * FROM child")).toEqual([[1, 1]]);
  });
});

test("a sync request is served while a branch edits before every tick", async () => {
  const schema = [ITEM, "INSERT INTO item VALUES (1, 0), (2, 0)"];
  const { source, target, world } = await loadedLink(["sqlite", "trigger"], schema, { link: { twoWay: "hubWins" } });
  await target.exec("UPDATE item SET v = 7 WHERE id = 2");
  const ticket = await world.link().requestSync();
  const outcomes = [];
  for (let turn = 0; turn < 6 && !outcomes.includes("done"); turn++) {
    await target.exec("UPDATE item SET v = v + 1 WHERE id = 1");
    await world.tick();
    await target.exec("UPDATE item SET v = v + 1 WHERE id = 1");
    await world.deliver();
    outcomes.push(await world.link().outcome(ticket));
  }
  expect([outcomes[0], outcomes.at(-1)]).toEqual(["pending", "done"]);
  expect(await source.rows("SELECT v FROM item WHERE id = 2")).toEqual([[7]]);
});

test("a sync ends while an application keeps writing, and says so", async () => {
  const { source, target, world } = await loadedLink(["sqlite", "trigger"], [ITEM], { link: { twoWay: "hubWins" } });
  let rounds = 0;
  const synced = await settle(world.links, async () => {
    await source.exec(`INSERT INTO item VALUES (${++rounds}, 0)`);
    await run(world, 1);
    return ["done"];
  });
  expect(synced).toMatchObject([{ outcome: "done", busy: true }]);
  expect([rounds, (await target.rows(ITEMS)).length]).toEqual([3, 3]);
});
