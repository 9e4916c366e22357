import { describe, expect, test } from "vitest";
import { ENGINES } from "../support/databases.ts";
import { DEFAULT_SITES, hubAndBranch } from "../support/offices.ts";
import { loadedLink, oneLink } from "../support/world.ts";

const ITEM = (check = "") => `CREATE TABLE item (id int NOT NULL PRIMARY KEY, qty int NOT NULL ${check})`;
const ROWS = "INSERT INTO item VALUES (1, 1), (2, 2), (3, 3)";

/** The rows that the next sync changes, at either end. */
async function changedBySync(world) {
  world.events.length = 0;
  await world.sync();
  return world.events.reduce((sum, { changed = 0 }) => sum + changed, 0);
}

describe.each(ENGINES)("%s", (engine) => {
  test("an adoption counts only the rows that differ", async () => {
    const target = [ITEM(), "INSERT INTO item VALUES (1, 1), (2, 0)"];
    const { world } = await oneLink([engine, engine], [ITEM(), ROWS], { target });
    await world.setup({ adopt: true });
    expect(await changedBySync(world)).toBe(2);
  });

  test("inserts, updates and deletes count, but not what the target's triggers write", async () => {
    const schema = ["CREATE TABLE item (id AUTO_KEY, qty int NOT NULL)", "INSERT INTO item (qty) VALUES (1), (2), (3)"];
    const { source, target, world } = await loadedLink([engine, "trigger"], schema);
    const audit = "INSERT INTO audit VALUES (1), (2), (3)";
    await target.exec(
      "CREATE TABLE audit (n int NULL)",
      engine === "sqlite"
        ? `CREATE TRIGGER audited AFTER UPDATE ON item BEGIN ${audit}; END`
        : `CREATE TRIGGER audited ON item AFTER UPDATE AS ${audit}`,
    );
    await source.exec(
      "INSERT INTO item (qty) VALUES (4), (5)",
      "UPDATE item SET qty = 9 WHERE id = 1",
      "UPDATE item SET qty = qty WHERE id = 2",
      "DELETE FROM item WHERE id = 3",
    );
    expect(await changedBySync(world)).toBe(4);
  });

  test("a parked row counts when it is let in, and not before", async () => {
    const target = [
      "CREATE TABLE size (n int NOT NULL PRIMARY KEY)",
      ITEM("REFERENCES size (n)"),
      "INSERT INTO size VALUES (1)",
    ];
    const made = await loadedLink([engine, "trigger"], [ITEM()], { link: { onRefused: "park" }, target });
    await made.source.exec(ROWS);
    expect(await changedBySync(made.world)).toBe(1);
    await made.target.exec("INSERT INTO size VALUES (2), (3)");
    expect(await changedBySync(made.world)).toBe(2);
  });
});

test.each(DEFAULT_SITES)("%s hub, %s branch: held rows and the echo of an edit do not count", async (...sites) => {
  const { branch, world } = await hubAndBranch(sites, { hub: [ITEM("CHECK (qty > 0)"), ROWS], branch: [ITEM()] });
  await (await world.setup()).sync();
  await branch.exec("UPDATE item SET qty = 7 WHERE id = 1", "INSERT INTO item VALUES (4, -1), (5, -1)");
  expect(await changedBySync(world)).toBe(1);
  expect(await world.link().status()).toMatchObject({ held: 2 });
  expect(await changedBySync(world)).toBe(0);
});
