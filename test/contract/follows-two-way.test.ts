import { describe, expect, test } from "vitest";
import { CAPTURES } from "../support/databases.ts";
import { SITES } from "../support/offices.ts";
import { FAMILIES, SLICED, stores } from "../support/stores.ts";

const IDS = [
  ["keep", "(id, customer, film) VALUES (100, "],
  ["mapped", "(customer, film) VALUES ("],
  ["temporary", "(id, customer, film) VALUES (-1, "],
];
const ANN = "(SELECT id FROM customer WHERE name = 'Ann')";
const film = (name) => `(SELECT id FROM rental WHERE film = '${name}')`;
const attention = async (world) => (await world.link().status()).attention.map(({ kind }) => kind);

/** Rewrites the edits of north's batch in flight, as a branch that is not to be trusted might. */
async function forge(world, sendFromNorth, change) {
  await sendFromNorth();
  const blobs = world.storage.blobs(world.link().link.id, "up");
  for await (const { name } of blobs.list("")) await blobs.put(name, change(await blobs.read(name)));
}

describe.each(SITES)("follows, two-way between %s and %s by %s", (...sites) => {
  test.each(IDS)("with %s ids, unsent work follows a customer whom the hub has moved", async (ids, insert) => {
    const schema = { id: ids === "keep" ? undefined : "id AUTO_KEY" };
    const { hub, north, south, world, settle, expectSliced, expectQuiet } = await stores(sites, { ids }, schema);
    await hub.exec("UPDATE customer SET store = 2 WHERE name = 'Ann'");
    await world.sync([world.links[1]]);

    await north.exec(
      "UPDATE customer SET phone = '555' WHERE name = 'Ann'",
      "UPDATE rental SET days = 9 WHERE film = 'Brazil'",
      `DELETE FROM payment WHERE amount = 11`,
    );
    await north.exec(`INSERT INTO rental ${insert}${ANN}, 'Fargo')`);
    await north.exec(`INSERT INTO payment VALUES (${film("Fargo")}, 1, 61)`);
    await settle();

    expect(await south.rows(`${FAMILIES} WHERE c.phone = '555' ORDER BY 2`)).toEqual([
      ["Ann", "Alien", 12, "r"],
      ["Ann", "Brazil", null, null],
      ["Ann", "Fargo", 61, null],
    ]);
    expect(await south.rows("SELECT film FROM rental WHERE days = 9")).toEqual([["Brazil"]]);
    await expectSliced();
    expect(await attention(world)).toEqual([]);
    await expectQuiet();
  });
});

describe.each(CAPTURES)("follows, two-way on %s by %s", (engine, capture) => {
  const sites = [engine, engine, capture];

  test("a branch hands a customer on, with a rental entered at the same time", async () => {
    const { hub, north, south, world, settle, expectSliced, expectQuiet } = await stores(sites);
    await north.exec(
      "UPDATE customer SET store = 2 WHERE id = 1",
      "INSERT INTO rental (id, customer, film) VALUES (9, 1, 'Fargo')",
    );
    await settle();
    expect(await south.rows("SELECT id FROM rental WHERE customer = 1 ORDER BY id")).toEqual([[1], [2], [9]]);
    expect(await hub.rows("SELECT COUNT(*) FROM payment")).toEqual([[4]]);
    await expectSliced();
    expect(await attention(world)).toEqual([]);
    await expectQuiet();
  });

  test("a store that is no branch's is held, and goes once corrected", async () => {
    const { hub, north, world, settle, expectSliced } = await stores(sites);
    await hub.exec("UPDATE customer SET phone = '1' WHERE id = 1");
    await north.exec("UPDATE customer SET store = 22 WHERE id = 1");
    await settle();
    expect(await attention(world)).toEqual(["held"]);
    expect(await north.rows("SELECT COUNT(*) FROM rental WHERE customer = 1")).toEqual([[2]]);
    await north.exec("UPDATE customer SET store = 2 WHERE id = 1");
    await settle();
    expect(await attention(world)).toEqual([]);
    await expectSliced();
  });

  test("work that is entered while the move is on its way, or is held meanwhile, arrives too", async () => {
    const { hub, north, south, world, settle, expectSliced, sendFromNorth } = await stores(sites);
    await hub.exec("UPDATE customer SET store = 2 WHERE id = 1");
    await north.exec("INSERT INTO rental (id, customer, film) VALUES (9, 1, 'Fargo')");
    for (const id of [10, 11, 12]) {
      await sendFromNorth();
      await north.exec(`INSERT INTO rental (id, customer, film) VALUES (${id}, 1, 'f${id}')`);
      await world.deliver();
    }
    await north.exec("INSERT INTO rental (id, customer, film) VALUES (13, 1, 'Dune')");
    await world.settle();
    expect(await attention(world)).toContain("held");
    await north.exec("UPDATE rental SET film = 'Dune II' WHERE id = 13");
    await settle();
    expect(await south.rows("SELECT id FROM rental WHERE id > 5 ORDER BY id")).toEqual([[9], [10], [11], [12], [13]]);
    await expectSliced();
    expect(await attention(world)).toEqual([]);
  });

  test("an unsent edit is taken where the filter reads the clock and the row has gone to no branch", async () => {
    const tables = SLICED.with(0, { name: "customer", where: "store = @to AND CURRENT_TIMESTAMP IS NOT NULL" });
    const { hub, north, world, settle, expectSliced } = await stores(sites, { tables });
    await hub.exec("UPDATE customer SET store = NULL WHERE id = 1");
    await north.exec("UPDATE customer SET phone = '555' WHERE id = 1");
    await settle();
    expect(await hub.rows("SELECT store, phone FROM customer WHERE id = 1")).toEqual([[null, "555"]]);
    expect(await attention(world)).toEqual([]);
    await expectSliced();
  });

  test("an unsent edit is taken of a row that came and left during one load", async () => {
    const { hub, north, south, world, settle } = await stores(sites, {}, { limits: { pageRows: 1, backlogRows: 2 } });
    await hub.exec("INSERT INTO customer (id, store, name) VALUES (0, 1, 'Di'), (7, 1, 'Ed'), (8, 1, 'Flo')");
    const hasDone = (type) => () => world.events.some((event) => event.type === type);
    world.now += 10_000;
    world.events.length = 0;
    await world.link().tick(hasDone("captured"));
    await hub.exec("UPDATE customer SET store = 2 WHERE id = 0");
    const [{ message }] = world.storage.queue.splice(0);
    await world.link().handle(message, hasDone("applied"));
    expect(await north.rows("SELECT name FROM customer WHERE id NOT IN (1, 2)")).toEqual([["Di"]]);
    await north.exec("UPDATE customer SET phone = '555' WHERE id = 0");
    await settle();
    expect(await south.rows("SELECT phone FROM customer WHERE id = 0")).toEqual([["555"]]);
  });

  test("an unsent edit is taken of a row that the branch entered, and the hub moved before it answered", async () => {
    const { hub, north, south, world, settle, sendFromNorth } = await stores(sites);
    await north.exec("INSERT INTO customer (id, store, name) VALUES (7, 1, 'Di')");
    await sendFromNorth();
    await world.deliver(1);
    await hub.exec("UPDATE customer SET store = 2 WHERE id = 7");
    await north.exec("UPDATE customer SET phone = '555' WHERE id = 7");
    await settle();
    expect(await south.rows("SELECT phone FROM customer WHERE id = 7")).toEqual([["555"]]);
    expect(await attention(world)).toEqual([]);
  });

  test.each([
    ["hubWins", [3, 1]],
    ["branchWins", [1, 3]],
  ])("under %s, a reference of two columns that both sides changed is one side's", async (twoWay, winner) => {
    const { hub, north, settle, expectSliced } = await stores(sites, { twoWay });
    await hub.exec("INSERT INTO payment VALUES (1, 3, 13), (3, 3, 33)", "UPDATE refund SET n = 1");
    await settle();
    await hub.exec("UPDATE refund SET rental = 3");
    await north.exec("UPDATE refund SET n = 3");
    await settle();
    expect(await hub.rows("SELECT rental, n FROM refund")).toEqual([winner]);
    await expectSliced();
  });

  test("a branch cannot write to another's rows, nor to those that it has let go", async () => {
    const { hub, north, world, settle, sendFromNorth } = await stores(sites);
    await hub.exec("UPDATE customer SET store = 2 WHERE id = 1");
    await settle();
    const before = await hub.rows("SELECT * FROM rental WHERE id <> 3 ORDER BY id");
    for (const [n, [id, customer]] of [
      [1, 1],
      [4, 3],
      [20, 1],
      [21, 3],
    ].entries()) {
      await north.exec(`UPDATE rental SET days = ${n + 2} WHERE id = 3`);
      const base = id < 20 ? [id, customer, id === 1 ? "Alien" : "Dune", 1] : undefined;
      const edits = [{ key: [id], base, row: [id, customer, "Forged", 1] }];
      await forge(world, sendFromNorth, (json) => JSON.stringify({ ...JSON.parse(json), edits }));
      await world.deliver();
      await world.settle();
    }
    await north.exec("UPDATE rental SET days = 8 WHERE id = 3");
    await forge(world, sendFromNorth, (json) => json.replace('[3,2,"Cube",8]', '[3,3,"Cube",8]'));
    await world.deliver();
    expect(await hub.rows("SELECT * FROM rental WHERE id <> 3 ORDER BY id")).toEqual(before);
    expect(await hub.rows("SELECT customer, days FROM rental WHERE id = 3")).toEqual([[2, 1]]);
    expect(await north.rows("SELECT film FROM rental")).toEqual([["Cube"]]);
  });

  test("uninstalling a branch forgets what it was given", async () => {
    const { hub, world } = await stores(sites);
    const seen = `SELECT COUNT(*) FROM ${engine === "sqlite" ? "rowferry_seen" : "rowferry.seen"}`;
    expect(await hub.rows(seen)).toEqual([[12]]);
    await world.uninstall("main.hub.north");
    expect(await hub.rows(seen)).toEqual([[3]]);
  });
});
