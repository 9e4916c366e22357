import { describe, expect, test } from "vitest";
import { CAPTURES, createDatabase, ENGINES, openSession, SERVER } from "../support/databases.ts";
import { ITEM, ITEMS, insertEach } from "../support/sql.ts";
import { behindProxy } from "../support/tds-proxy.ts";
import { loadedLink, World } from "../support/world.ts";

describe.each(CAPTURES)("timing on %s by %s", (...way) => {
  test.runIf(way[0] === "sqlserver")("a late commit arrives, and a rollback leaves no gap to wait on", async () => {
    const { source, target, world, expectSame } = await loadedLink(way, [ITEM]);
    const slow = await openSession(source);
    for (const [id, ending] of [
      [1, "COMMIT"],
      [3, "ROLLBACK"],
    ]) {
      await slow(`BEGIN TRANSACTION; INSERT INTO item VALUES (${id}, 0)`);
      await source.exec(`INSERT INTO item VALUES (${id + 1}, 0)`);
      await world.sync();
      expect(await target.rows(`SELECT id FROM item WHERE id >= ${id}`)).toEqual([[id + 1]]);
      await slow(ending);
      await world.sync();
      await expectSame(ITEMS);
    }
  });

  test("a commit between the reading of two tables is not seen by half", async () => {
    const { source, target, world, expectSame } = await loadedLink(
      way,
      [
        ITEM,
        "CREATE TABLE line (id int NOT NULL PRIMARY KEY, item int NOT NULL)",
        insertEach("item", 1, 2),
        insertEach("line", 1, 2),
      ],
      { link: { tables: ["item", "line"] } },
    );
    await source.exec("UPDATE item SET v = 0; UPDATE line SET item = item");
    const { read } = source.adapter;
    let tablesRead = 0;
    const meddle = (snapshot) => {
      const changes = snapshot.changes.bind(snapshot);
      snapshot.changes = async function* (table) {
        yield* changes(table);
        if (++tablesRead > 1) return;
        await source.exec(`BEGIN TRANSACTION; INSERT INTO item VALUES (3, 3); INSERT INTO line VALUES (3, 3);
          DELETE FROM line WHERE id = 1; DELETE FROM item WHERE id = 1; COMMIT`);
      };
      return snapshot;
    };
    source.adapter = {
      ...source.adapter,
      read: (work, options) => read((snapshot) => work(meddle(snapshot)), options),
    };
    await world.tick();
    await world.deliver();
    expect(tablesRead).toBe(2);
    for (const table of ["item", "line"])
      expect(await target.rows(`SELECT id FROM ${table} ORDER BY id`)).toEqual([[1], [2]]);
    await world.sync();
    await expectSame(ITEMS, "SELECT * FROM line ORDER BY id");
  });
});

// Only SQL Server honours the lock, so this holds the request for it.
test.each(ENGINES)("children outside the link are locked before a delete cascades to them (%s)", async (engine) => {
  const memo = "CREATE TABLE memo (id int NOT NULL PRIMARY KEY, item int NULL REFERENCES item (id) ON DELETE CASCADE)";
  const { source, target, world } = await loadedLink([engine, "trigger"], [ITEM, insertEach("item", 1, 2)], {
    target: [ITEM, memo],
  });
  const locks = [];
  const { write } = target.adapter;
  const watched = (transaction) => {
    const lookup = transaction.lookup.bind(transaction);
    transaction.lookup = (projection, keys, options) => {
      if (projection.table.name.name === "memo") locks.push(options?.lock);
      return lookup(projection, keys, options);
    };
    return transaction;
  };
  target.adapter = { ...target.adapter, write: (work, options) => write((each) => work(watched(each)), options) };
  await source.exec("DELETE FROM item WHERE id = 1");
  await world.sync();
  expect(locks).toEqual([true]);
});

test.each(ENGINES)("a lock in one target holds up only its link, with two timers at once (%s)", async (engine) => {
  const source = await createDatabase("sqlite", ITEM, ITEM.replace("item", "idle"), insertEach("item", 1, 2));
  const [held, free] = [await createDatabase(engine), await createDatabase("sqlite")];
  const links = { main: { from: "source", to: ["held", "free"], tables: ["*"] } };
  const world = new World({ source, held, free }, links);
  await (await world.setup()).sync();
  const [[first, second], otherTimer] = [world.links, world.configure(links) ?? world.links];

  const application = await openSession(held);
  await application("BEGIN TRANSACTION; UPDATE item SET v = v");
  await source.exec("UPDATE item SET v = 9");
  await Promise.all([world.tick([first, second]), world.tick(otherTimer)]);
  const waiting = world.storage.queue.filter(({ message }) => message.link === first.link.id);
  world.storage.queue = world.storage.queue.filter((entry) => !waiting.includes(entry));
  const stuck = first.handle(waiting[0].message, () => false);
  await world.deliver();
  expect(await free.rows("SELECT DISTINCT v FROM item")).toEqual([[9]]);
  expect(await first.status()).toMatchObject({ captured: 2, applied: 1 });

  await application("COMMIT");
  await stuck;
  expect(await held.rows("SELECT DISTINCT v FROM item")).toEqual([[9]]);
  expect(world.events.findLast(({ type }) => type === "captured")).toMatchObject({ batch: 2, rows: 2 });
});

test.runIf(SERVER).each(["source", "target"])(
  "an outage of the %s heals by itself",
  { timeout: 240_000 },
  async (side) => {
    const engineOf = (name) => (name === side ? "sqlserver" : "sqlite");
    const databases = {
      source: await createDatabase(engineOf("source"), ITEM, insertEach("item", 1, 5)),
      target: await createDatabase(engineOf("target")),
    };
    const proxy = await behindProxy(databases[side]);
    const world = new World(
      { ...databases, [side]: proxy.database },
      { main: { from: "source", to: "target", tables: ["*"] } },
    );
    await (await world.setup()).sync();
    const turn = async () => {
      world.now += 10 * 60_000;
      await world.tick();
      await world.deliver();
      return world.link().status();
    };
    const values = () => databases.target.rows("SELECT DISTINCT v FROM item");

    await databases.source.exec("UPDATE item SET v = 0");
    proxy.down = true;
    proxy.cut();
    expect(await turn()).toMatchObject({ state: "waiting" });
    proxy.down = false;
    expect(await turn()).toMatchObject({ state: "ok" });
    expect(await values()).toEqual([[0]]);

    // The connection dies ever later in its transaction.
    for (const packets of [1, 4, 7, 10, 13]) {
      await databases.source.exec(`UPDATE item SET v = ${packets}`);
      proxy.packetsLeft = packets;
      await turn();
      expect(await values()).toHaveLength(1);
      proxy.packetsLeft = Infinity;
      expect(await turn()).toMatchObject({ state: "ok" });
      expect(await values()).toEqual([[packets]]);
    }
    expect(world.events.filter(({ type }) => type === "blocked")).toEqual([]);
    expect(JSON.stringify(world.events)).not.toContain(/Password=([^;]*)/i.exec(SERVER)[1]);
  },
);
