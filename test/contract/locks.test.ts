import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { CAPTURES, scratchFolder } from "../support/databases.ts";
import { callsUnderLock } from "../support/lock-watch.ts";
import { DEFAULT_SITES, loadedBranch } from "../support/offices.ts";
import { loadedLink, oneLink } from "../support/world.ts";

const ITEM = "CREATE TABLE item (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL)";
const ITEMS = "SELECT * FROM item ORDER BY id";
const items = (first, count) =>
  `INSERT INTO item VALUES ${Array.from({ length: count }, (_, i) => `(${first + i}, 'número ${i}')`)}`;
const SMALL_PARTS = { partRows: 5, partBytes: 100 };

afterEach(() => vi.unstubAllEnvs());

/** Runs `during` while each read of a part waits for its answer. Links take their blobs when they are configured. */
function onPartReads(world, options, during) {
  const blobs = world.storage.blobs.bind(world.storage);
  world.storage.blobs = (...args) => {
    const own = blobs(...args);
    const read = async (name) => {
      if (name.startsWith("parts/")) await during(name);
      return own.read(name);
    };
    return { ...own, read };
  };
  world.configure({ main: options });
}

const useTemporaryFolder = (folder) => ["TMPDIR", "TEMP"].map((name) => vi.stubEnv(name, folder));

test("the suite notices a call to storage from inside a write transaction", async () => {
  const { world } = await loadedLink(CAPTURES[0], [ITEM]);
  const database = await world.services.database("target");
  await database.write(() => world.storage.blobs("link", "main").read("definition"));
  expect(callsUnderLock.splice(0)).toHaveLength(1);
});

describe.each(DEFAULT_SITES)("a %s hub and a %s branch", (...sites) => {
  test.each([
    ["hub", "branch"],
    ["branch", "hub"],
  ])("while storage is asked for the %s's rows, the %s's application can write", async (from, to) => {
    const made = await loadedBranch(sites, { hub: [ITEM] }, {}, SMALL_PARTS);
    await made[from].exec(items(1, 20));
    let writes = 0;
    onPartReads(made.world, made.options, () => writes < 3 && made[to].exec(items(100 + writes++, 1)));
    await made.world.sync();
    await made.world.sync();
    await made.expectBoth("SELECT COUNT(*) FROM item", [[23]]);
  });
});

describe.each(CAPTURES)("a batch that does not fit in memory, from %s by %s", (...way) => {
  const limits = { ...SMALL_PARTS, fetchedBytes: 100 };

  test("waits in a file that has no name", async () => {
    const { source, world, options, expectSame } = await loadedLink(way, [ITEM], { limits });
    const folder = scratchFolder();
    const names = [];
    onPartReads(world, options, (name) => name.endsWith("/9") && names.push(readdirSync(folder)));
    useTemporaryFolder(folder);
    await source.exec(items(1, 60));
    await world.sync();
    await expectSame(ITEMS);
    expect([...names, readdirSync(folder)]).toEqual([[], []]);
  });

  test("makes the link wait while there is no room for that file", async () => {
    const { source, world, expectSame } = await loadedLink(way, [ITEM], { limits });
    useTemporaryFolder(join(scratchFolder(), "missing"));
    await source.exec(items(1, 60));
    expect(await world.settle()).toMatchObject([{ state: "waiting", code: "file-unusable" }]);
    vi.unstubAllEnvs();
    await world.sync();
    await expectSame(ITEMS);
  });
});

test("a load fetches each page while the one before it is written, and fetches it once", async () => {
  const limits = { ...SMALL_PARTS, pageRows: 20 };
  const { target, world, options, expectSame } = await oneLink(["sqlite", "sqlite"], [ITEM, items(1, 50)], { limits });
  await world.setup();
  const reads = [];
  const { write } = target.adapter;
  const readByCommit = [];
  target.adapter.write = (work, given) =>
    write(async (transaction) => {
      const result = await work(transaction);
      await new Promise(setImmediate);
      if (result?.rows) readByCommit.push(new Set(reads.map((name) => name.split("/")[1])).size);
      return result;
    }, given);
  onPartReads(world, options, (name) => reads.push(name));
  await world.sync();
  await expectSame(ITEMS);
  expect(readByCommit).toEqual([2, 3, 3]);
  expect(new Set(reads).size).toBe(reads.length);
});
