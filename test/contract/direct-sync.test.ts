// One process that serves both ends syncs changes without the queue, and says truly whether anything is left.
import { describe, expect, test } from "vitest";
import { Transient } from "../../lib/model/errors.ts";
import { ENGINES } from "../support/databases.ts";
import { ITEM, ITEMS } from "../support/sql.ts";
import { loadedLink } from "../support/world.ts";

const TWO_WAY = { link: { twoWay: "hubWins" } };
const SQLITE = ["sqlite", "trigger"];

const directly = (world, outOfTime = () => false) => {
  world.now++;
  return world.link().syncDirectly(outOfTime);
};
const queued = (world) => world.storage.queue.map(({ message }) => `${message.task} ${message.lane}`);

describe.each(ENGINES)("on %s", (engine) => {
  test("edits at both ends cross in one pass, with no message", async () => {
    const { source, target, world } = await loadedLink([engine, "trigger"], [ITEM], TWO_WAY);
    await source.exec("INSERT INTO item VALUES (1, 1)");
    await target.exec("INSERT INTO item VALUES (2, 2)");
    expect(await directly(world)).toMatchObject({ atRest: true, status: { state: "ok", syncing: undefined } });
    for (const side of [source, target])
      expect(await side.rows(ITEMS)).toEqual([
        [1, 1],
        [2, 2],
      ]);
    expect(queued(world)).toEqual([]);
  });
});

test("a one-way row arrives with no message", async () => {
  const { source, world, expectSame } = await loadedLink(SQLITE, [ITEM]);
  await source.exec("INSERT INTO item VALUES (1, 1)");
  expect(await directly(world)).toMatchObject({ atRest: true });
  await expectSame(ITEMS);
  expect(queued(world)).toEqual([]);
});

test.each([
  ["one-way", {}, 7],
  ["two-way", TWO_WAY, 13],
])("a %s row takes few calls to storage", async (_, options, calls) => {
  const { source, target, world, expectSame } = await loadedLink(SQLITE, [ITEM], options);
  await (options.link ? target : source).exec("INSERT INTO item VALUES (1, 1)");
  world.storage.calls = 0;
  expect(await directly(world)).toMatchObject({ atRest: true });
  expect(world.storage.calls).toBeLessThanOrEqual(calls);
  await expectSame(ITEMS);
});

test("a sync whose last report is not stored is not done", async () => {
  const { target, world, expectSame } = await loadedLink(SQLITE, [ITEM], TWO_WAY);
  await target.exec("INSERT INTO item VALUES (1, 1)");
  const entities = world.storage.entities.bind(world.storage);
  const outage = new Transient({ code: "storage-unavailable", cause: "It is down.", remedy: "Wait." });
  let reports = 0;
  world.storage.entities = (linkId) => ({
    ...entities(linkId),
    put: (key, json) =>
      key === "up source" && ++reports === 2 ? Promise.reject(outage) : entities(linkId).put(key, json),
  });
  expect([await directly(world), reports]).toEqual([undefined, 2]);
  expect(await directly(world)).toMatchObject({ atRest: true });
  await expectSame(ITEMS);
});

test("a branch's many edits go in pieces, though a sync takes the lock at once", async () => {
  const { source, target, world } = await loadedLink(SQLITE, [ITEM], { ...TWO_WAY, limits: { pieceRows: 2 } });
  await target.exec("INSERT INTO item VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)");
  const before = world.events.length;
  expect(await directly(world)).toMatchObject({ atRest: true });
  const captured = world.events.slice(before).filter(({ type }) => type === "captured");
  // Each piece, and then its acknowledgement.
  expect(captured.map(({ rows }) => rows)).toEqual([2, 2, 2, 2, 1, 1]);
  expect([(await source.rows(ITEMS)).length, queued(world)]).toEqual([5, []]);
});

test("the pieces that are left when time runs out go through the queue", async () => {
  const limits = { pieceRows: 2 };
  const { target, world, expectSame } = await loadedLink(SQLITE, [ITEM], { ...TWO_WAY, limits });
  await target.exec("INSERT INTO item VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)");
  const before = world.events.length;
  const captures = () => world.events.slice(before).filter(({ type }) => type === "captured").length;
  expect(await directly(world, () => captures() >= 3)).toBeUndefined();
  expect(queued(world)).toEqual(["apply up"]);
  await world.deliver();
  await expectSame(ITEMS);
});

test("a link is not at rest while the branch has answered the hub's row with an edit", async () => {
  const { source, target, world } = await loadedLink(SQLITE, [ITEM], TWO_WAY);
  await source.exec("INSERT INTO item VALUES (1, 1)");
  const { push } = world.events;
  let edit: Promise<void>;
  world.events.push = (event) => {
    if (event.type === "applied") edit ??= target.exec("INSERT INTO item VALUES (2, 2)");
    return push.call(world.events, event);
  };
  expect(await directly(world)).toMatchObject({ atRest: false });
  await edit;
  expect(queued(world)).toEqual(["apply up"]);
});

test("a batch of several parts needs no message either", async () => {
  const { source, world, expectSame } = await loadedLink(SQLITE, [ITEM], { limits: { partRows: 2 } });
  await source.exec("INSERT INTO item VALUES (1, 1), (2, 2), (3, 3)");
  expect(await directly(world)).toMatchObject({ atRest: true });
  await expectSame(ITEMS);
  expect(queued(world)).toEqual([]);
});

test("a refused batch is not done, and its replay reaches the poison queue", async () => {
  const strict = ITEM.replace(/\)$/, ", CHECK (v < 100))");
  const { source, world } = await loadedLink(SQLITE, [ITEM], { target: [strict] });
  await source.exec("INSERT INTO item VALUES (1, 100)");
  expect(await directly(world)).toBeUndefined();
  expect(await world.link().replay("person")).toBe("replayed");
  await world.deliver();
  expect(world.poison).toHaveLength(1);
  expect(await world.link().status()).toMatchObject({ state: "blocked", code: "row-refused" });
});

test.each([
  ["is paused", (link) => link.setPaused(true), false],
  ["is to be reloaded", (link) => link.requestResync([]), false],
  ["is to be verified", (link) => link.requestVerify(false), false],
  ["has no time left", () => {}, true],
])("nothing is done for a link that %s", async (_, prepare, outOfTime) => {
  const { source, target, world } = await loadedLink(SQLITE, [ITEM]);
  await source.exec("INSERT INTO item VALUES (1, 1)");
  await prepare(world.link());
  expect(await directly(world, () => outOfTime)).toBeUndefined();
  expect(await target.rows(ITEMS)).toEqual([]);
});
