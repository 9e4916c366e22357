// Links of every kind, and the steps that leave each of them with unfinished work. The SQL suits both engines.
import assert from "node:assert/strict";

/** The links' clock. Triggers date their entries by the real one, which must be later or they would count as expired. */
export const START = Date.UTC(2020, 0, 1);

const oneWay = (tables, options) => ({ from: "shop", to: "reports", tables, ...options });
const twoWay = (tables, ids) => ({ from: "hub", to: ["north", "south"], tables, twoWay: "hubWins", ids });

export const LINKS = {
  waiting: oneWay(["product"], { capture: "trigger", history: true }),
  blocked: oneWay(["invoice"]),
  parked: oneWay(["stock"], { onRefused: "park" }),
  mapped: oneWay(["customer", "sale"], { ids: "mapped" }),
  loading: oneWay(["archive"]),
  watermark: oneWay(["reading"], { capture: { watermark: ["taken"] } }),
  log: oneWay(["vehicle"], { capture: { log: "SELECT id, entity AS [table], entity_id AS [key] FROM edit" } }),
  staff: twoWay(["team", "person"], "mapped"),
  tickets: twoWay(["ticket"], "temporary"),
};

const CUSTOMERS = [
  "CREATE TABLE customer (id AUTO_KEY, name nvarchar(20) NOT NULL)",
  "CREATE TABLE sale (id AUTO_KEY, customer int NOT NULL REFERENCES customer (id), item nvarchar(20) NOT NULL)",
];

export const SCHEMAS = {
  shop: [
    "CREATE TABLE product (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL, price decimal(9, 2) NULL)",
    "INSERT INTO product VALUES (1, 'Tea', 2.5), (2, 'Crème', 4)",
    "CREATE TABLE invoice (id int NOT NULL PRIMARY KEY, total int NOT NULL)",
    "INSERT INTO invoice VALUES (1, 10)",
    "CREATE TABLE stock (id int NOT NULL PRIMARY KEY, quantity int NOT NULL)",
    "INSERT INTO stock VALUES (1, 10)",
    ...CUSTOMERS,
    "INSERT INTO customer (name) VALUES ('Ann')",
    "INSERT INTO sale (customer, item) VALUES (1, 'kettle')",
    "CREATE TABLE archive (id int NOT NULL PRIMARY KEY, note nvarchar(20) NULL)",
    `INSERT INTO archive VALUES ${Array.from({ length: 12 }, (_, i) => `(${i + 1}, NULL)`).join(", ")}`,
    "CREATE TABLE reading (id int NOT NULL PRIMARY KEY, taken int NOT NULL)",
    "INSERT INTO reading VALUES (1, 100), (2, 200)",
    "CREATE TABLE vehicle (id int NOT NULL PRIMARY KEY, seats int NOT NULL)",
    "INSERT INTO vehicle VALUES (1, 9), (2, 4)",
    "CREATE TABLE edit (id int NOT NULL PRIMARY KEY, entity nvarchar(20) NOT NULL, entity_id int NOT NULL)",
    "INSERT INTO edit VALUES (1, 'vehicle', 1)",
  ],
  reports: [
    "CREATE TABLE invoice (id int NOT NULL PRIMARY KEY, total int NOT NULL UNIQUE)",
    "CREATE TABLE stock (id int NOT NULL PRIMARY KEY, quantity int NOT NULL CHECK (quantity >= 0))",
    ...CUSTOMERS,
  ],
  hub: [
    "CREATE TABLE team (id AUTO_KEY, name nvarchar(20) NOT NULL)",
    "CREATE TABLE person (id AUTO_KEY, team int NOT NULL REFERENCES team (id), name nvarchar(20) NOT NULL, phone nvarchar(20) NULL)",
    "CREATE TABLE ticket (id AUTO_KEY, title nvarchar(20) NOT NULL)",
    "INSERT INTO team (name) VALUES ('Yard')",
    "INSERT INTO person (team, name, phone) VALUES (1, 'Bea', '100'), (1, 'Cal', '200'), (1, 'Dot', '300')",
    "INSERT INTO ticket (title) VALUES ('first')",
  ],
  north: [],
  south: [],
};

/** `world` runs the release under test: `link(name)`, `tick(links)`, `deliver(count)`, `setup(links)` and its `storage`. */
export async function leaveUnfinished(world, { shop, reports, hub, north, south }) {
  const named = (...names) => names.map((name) => world.link(name));
  /** Captures, and loses the messages. */
  const captureOnly = async (...names) => {
    await world.tick(named(...names));
    world.storage.queue.length = 0;
  };
  const run = async () => {
    for (let round = 0; round < 4; round++) {
      await world.tick(world.links.filter(({ link }) => link.name !== "loading"));
      await world.deliver();
    }
  };
  await world.setup(LINKS);
  await run();

  // A refused batch, parked rows, ids that differ between the sides, a gap in the log, and a conflict.
  await reports.exec("INSERT INTO invoice VALUES (99, 20)", "INSERT INTO customer (name) VALUES ('Own')");
  await shop.exec(
    "INSERT INTO invoice VALUES (2, 20)",
    "INSERT INTO stock VALUES (2, -1), (3, -2), (4, 5)",
    "INSERT INTO customer (name) VALUES ('Bob')",
    "UPDATE vehicle SET seats = 8 WHERE id = 1",
    "INSERT INTO edit VALUES (3, 'vehicle', 1)",
  );
  await hub.exec("UPDATE person SET phone = 'hub' WHERE name = 'Bea'", "INSERT INTO team (name) VALUES ('Office')");
  await north.exec("UPDATE person SET phone = 'north' WHERE name = 'Bea'", "INSERT INTO team (name) VALUES ('Dock')");
  await run();

  // Batches that wait in the journal.
  await shop.exec(
    "UPDATE product SET price = 3 WHERE id = 1",
    "INSERT INTO invoice VALUES (3, 30)",
    "INSERT INTO sale (customer, item) VALUES (2, 'teapot')",
    "INSERT INTO reading VALUES (3, 300)",
  );
  await captureOnly("waiting", "blocked", "mapped", "watermark");
  await shop.exec("DELETE FROM product WHERE id = 2");
  await captureOnly("waiting");

  // A load that has captured two of its pages, and applied one.
  await world.tick(named("loading"), () => true);
  await world.deliver(2, () => true);
  world.storage.queue.length = 0;

  // One branch's batch that the hub has applied and not yet answered, and one that it has not seen.
  await south.exec("INSERT INTO ticket (id, title) VALUES (-1, 'applied')");
  await world.tick(named("tickets.hub.south"));
  await world.deliver(1);
  await south.exec(
    "INSERT INTO team (name) VALUES ('Lab')",
    "INSERT INTO person (team, name) SELECT id, 'Eve' FROM team WHERE name = 'Lab'",
    "UPDATE person SET name = 'Calvin' WHERE name = 'Cal'",
  );
  await captureOnly("staff.hub.south");

  // Changes that nothing has read.
  await north.exec(
    "UPDATE person SET phone = '201' WHERE name = 'Cal'",
    "DELETE FROM person WHERE name = 'Dot'",
    "INSERT INTO person (team, name) SELECT id, 'Fay' FROM team WHERE name = 'Dock'",
    "INSERT INTO ticket (id, title) VALUES (-1, 'unsent')",
  );
  await shop.exec(
    "INSERT INTO product VALUES (3, 'Jam', NULL)",
    "UPDATE customer SET name = 'Robert' WHERE id = 2",
    "UPDATE archive SET note = 'changed' WHERE id = 1",
    "INSERT INTO reading VALUES (4, 300)",
    "UPDATE vehicle SET seats = 5 WHERE id = 2",
    "INSERT INTO edit VALUES (2, 'vehicle', 2)",
  );
  assert.deepEqual(await reports.rows("SELECT COUNT(*) FROM archive"), [[4]]);
  assert.deepEqual(await hub.rows("SELECT title FROM ticket ORDER BY id"), [["first"], ["applied"]]);
}
