import { expect, test } from "vitest";
import { Workspace } from "../support/cli.ts";

const SITES = ["hub", "north", "south"];

async function synced(link: object, schema: string) {
  const databases = Object.fromEntries(SITES.map((name) => [name, { sqlite: `${name}.db` }]));
  const [name] = Object.keys(link);
  const space = new Workspace({ databases, links: link });
  space.exec("hub.db", schema);
  await space.succeed("setup", "--yes");
  await space.succeed("sync", name);
  return space;
}

const twoWay = { from: "hub", to: ["north", "south"], tables: ["*"], twoWay: "hubWins", ids: "temporary" };

test("resolve --all takes every branch's conflicts, but not two losers that would overwrite each other", async () => {
  const space = await synced(
    { shops: twoWay },
    `CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, phone TEXT);
     CREATE TABLE visit (id INTEGER PRIMARY KEY, person INTEGER REFERENCES person, note TEXT);
     INSERT INTO person VALUES (1, 'Ann', '100'), (2, 'Bo', '200'), (3, 'Cy', '300'), (4, 'Di', '400')`,
  );
  space.exec("hub.db", "UPDATE person SET name = 'hub', phone = 'hub' WHERE id < 4; DELETE FROM person WHERE id = 4");
  for (const [site, column] of [
    ["north", "name"],
    ["south", "phone"],
  ]) {
    // Only person 1 is disputed between the branches. Their visits share nothing but a temporary id.
    space.exec(
      `${site}.db`,
      `UPDATE person SET phone = '${site}' WHERE id = 1;
       UPDATE person SET ${column} = '${site}' WHERE id IN (2, 4);
       UPDATE person SET phone = 'both' WHERE id = 3;
       INSERT INTO visit VALUES (-1, 4, '${site}')`,
    );
  }
  await space.succeed("sync");
  const open = async () => (await space.json("conflicts")).conflicts;
  const before = await open();
  expect(before).toHaveLength(10);
  // A row that would come back is shown whole.
  expect(await space.succeed("conflicts")).toMatch(/phone +"400" +\(no row\) +"400"/);

  expect(await space.json("resolve", "--all", "shops", "--restore")).toMatchObject({
    code: 2,
    error: { code: "cannot-resolve", table: "person", key: "1" },
  });
  expect(await open()).toEqual(before);

  const rival = before.find(({ site, key }) => site === "south" && key === "1");
  await space.succeed("resolve", rival.id, "--dismiss");
  expect((await space.json("resolve", "--all", "shops", "--restore")).resolved).toHaveLength(9);
  expect(await open()).toEqual([]);
  await space.succeed("sync");
  for (const site of SITES) {
    expect(space.rows(`${site}.db`, "SELECT * FROM person ORDER BY id")).toEqual([
      [1, "hub", "north"],
      [2, "north", "south"],
      [3, "hub", "both"],
      [4, "north", "south"],
    ]);
    expect(space.rows(`${site}.db`, "SELECT note FROM visit ORDER BY note")).toEqual([["north"], ["south"]]);
  }
});

test("conflicts shows the columns that differ, and --all dismisses one branch's", async () => {
  const space = await synced(
    { clinics: twoWay },
    "CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, phone TEXT); INSERT INTO person VALUES (1, 'Ann', '100')",
  );
  for (const site of SITES) space.exec(`${site}.db`, `UPDATE person SET phone = '${site}'`);
  await space.succeed("sync");
  const listing = await space.succeed("conflicts", "clinics.hub.north");
  expect(listing).toMatch(/phone +"100" +"hub" +"north"\n +Equal, and not shown: 2 columns\./);
  expect(listing).not.toContain("Ann");

  expect(await space.run("resolve", "--all", "--dismiss")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--all needs the name of a link"),
  });
  await space.succeed("resolve", "--all", "clinics.hub.north", "--dismiss");
  expect((await space.json("conflicts")).conflicts).toMatchObject([{ site: "south" }]);
  expect(space.rows("hub.db", "SELECT phone FROM person")).toEqual([["hub"]]);
});

test("of a row that both sides added, conflicts shows the columns that differ", async () => {
  const space = await synced({ shops: twoWay }, "CREATE TABLE item (code TEXT PRIMARY KEY, name TEXT, price TEXT)");
  for (const site of ["hub", "north"]) space.exec(`${site}.db`, `INSERT INTO item VALUES ('a', 'Axe', '${site}')`);
  await space.succeed("sync");
  expect(await space.succeed("conflicts")).toMatch(
    /price +\(no row\) +"hub" +"north"\n +Equal, and not shown: 2 columns/,
  );
});

test("of a new row's value in a dropped column, conflicts shows the whole row, and offers no restore", async () => {
  const space = await synced(
    { shops: { ...twoWay, ids: "temporary" } },
    "CREATE TABLE client (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, fax TEXT)",
  );
  space.exec("north.db", "INSERT INTO client VALUES (-1, 'Di', '400')");
  space.exec("hub.db", "ALTER TABLE client DROP COLUMN fax");
  await space.succeed("sync");
  const listing = await space.succeed("conflicts");
  expect(listing).toMatch(/name +"Di"\n +fax +"400"\n.*--dismiss` accepts the outcome/s);
  expect(listing).not.toContain("--restore");
});

test("a parked row is listed with its remedy, and --all says that it leaves it", async () => {
  const space = await synced(
    { stock: { from: "hub", to: "north", tables: ["*"], onRefused: "park" } },
    "CREATE TABLE item (id INTEGER PRIMARY KEY, code TEXT); INSERT INTO item VALUES (1, 'a')",
  );
  space.exec("north.db", "CREATE UNIQUE INDEX code ON item (code)");
  space.exec("hub.db", "INSERT INTO item VALUES (2, 'a')");
  await space.succeed("sync");
  const listing = await space.succeed("conflicts");
  expect(listing).toContain("Correct or delete the row at hub, or change north to accept it.");
  expect(listing).not.toContain("--restore");

  expect(await space.succeed("resolve", "--all", "stock", "--dismiss", "--config", "rowferry.json")).toContain(
    "leaves out 1 held or parked row, which `rowferry conflicts --config rowferry.json` lists",
  );
  expect((await space.json("conflicts")).conflicts).toHaveLength(1);
});
