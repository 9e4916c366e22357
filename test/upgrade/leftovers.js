// What format 2 kept of tables that had left their link, and links that it set up without what later formats record.

const fleet = (...tables) => ({ from: "depot", to: "van", tables, twoWay: "hubWins", ids: "mapped" });
const stores = {
  from: "depot",
  to: "kiosk",
  tables: [{ name: "shelf", where: "store = @to", merge: { stock: "add" } }],
  twoWay: "hubWins",
};

export const DATABASE_IDS = { kiosk: 1 };
export const leftoverLinks = (...more) => ({ fleet: fleet("car", "fuel", "tool", ...more), stores });

const named = (table, ...names) => [
  `CREATE TABLE ${table} (id AUTO_KEY, name nvarchar(20) NOT NULL)`,
  ...names.map((name) => `INSERT INTO ${table} (name) VALUES ('${name}')`),
];

export const LEFTOVER_SCHEMAS = {
  depot: [
    ...named("car", "Estate"),
    ...named("pay", "Ann", "Bob"),
    ...named("fuel", "Diesel", "Petrol"),
    ...named("trip", "First"),
    ...named("tool", "Jack", "Pump"),
    "CREATE TABLE shelf (id int NOT NULL PRIMARY KEY, store int NOT NULL, stock int NOT NULL)",
    "INSERT INTO shelf VALUES (1, 1, 10), (2, 1, 10), (3, 1, 10), (4, 2, 10)",
  ],
  van: named("tool", "Jack", "Pump"),
  kiosk: [],
};

export async function leaveLeftovers(world, { depot, van, kiosk }) {
  const run = async (...tables) => {
    if (tables.length > 0) await world.setup({ fleet: fleet(...tables), stores });
    for (let round = 0; round < 6; round++) {
      await world.tick(world.links);
      await world.deliver();
    }
  };
  await run("car", "pay", "fuel", "trip");
  await depot.exec("INSERT INTO trip (name) VALUES ('Depot')");
  await van.exec("INSERT INTO trip (name) VALUES ('Van')");
  await kiosk.exec("UPDATE shelf SET stock = 9 WHERE id = 1");
  await run();

  // Three tables leave. The branch drops one, empties another and keeps the third.
  await run("car");
  await van.exec("DROP TABLE pay", "DELETE FROM fuel");

  // The emptied one returns and another is adopted, and neither has been loaded yet.
  await world.setup(leftoverLinks(), { adopt: true });
  await kiosk.exec("UPDATE shelf SET stock = 7 WHERE id = 1");
}
