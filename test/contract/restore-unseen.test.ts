import { describe, expect, test } from "vitest";
import { operate } from "../../lib/sync/operations/link.ts";
import { DEFAULT_SITES, loadedBranch, STAFF } from "../support/offices.ts";

const open = async (link) => (await link.conflicts()).conflicts;
const refusal = (promise) => promise.then(expect.unreachable, (error) => error.problem);
const PHONE = "SELECT phone FROM person WHERE id = 2";

async function disputed(sites) {
  const made = await loadedBranch(sites, { hub: STAFF });
  await made.hub.exec("UPDATE person SET phone = 'hub' WHERE id = 2");
  await made.branch.exec("UPDATE person SET phone = 'branch' WHERE id = 2");
  await made.world.sync();
  return made;
}

describe.each(DEFAULT_SITES)("%s hub, %s branch", (...sites) => {
  test("a restore is refused after each change that its caller has not seen", async () => {
    const { hub, world, expectBoth } = await disputed(sites);
    const link = world.link();
    for (const change of [
      "UPDATE person SET phone = 'newer' WHERE id = 2",
      "UPDATE person SET phone = 'hub' WHERE id = 2",
      "DELETE FROM person WHERE id = 2",
    ]) {
      const [shown] = await open(link);
      await hub.exec(change);
      const before = await hub.rows(PHONE);
      // Someone else's look at the row does not count.
      await open(link);
      expect(await refusal(link.resolve([shown.id], "restore"))).toMatchObject({ code: "row-changed", key: "2" });
      expect(await hub.rows(PHONE)).toEqual(before);
    }
    await link.resolve([(await open(link))[0].id], "restore");
    await world.sync();
    await expectBoth(PHONE, [["branch"]]);
  });

  test("a change to a column that the restore leaves alone does not stand in its way", async () => {
    const { hub, world } = await disputed(sites);
    await hub.exec("UPDATE person SET phone = 'newer' WHERE id = 2");
    const [shown] = await open(world.link());
    await hub.exec("UPDATE person SET badge = 'later' WHERE id = 2");
    await world.link().resolve([shown.id], "restore");
    expect(await hub.rows("SELECT phone, badge FROM person WHERE id = 2")).toEqual([["branch", "later"]]);
  });

  test("a lost delete is not redone over a change to any column", async () => {
    const { hub, branch, world } = await loadedBranch(sites, { hub: STAFF });
    await hub.exec("UPDATE person SET phone = 'hub' WHERE id = 2");
    await branch.exec("DELETE FROM person WHERE id = 2");
    await world.sync();
    const [shown] = await open(world.link());
    await hub.exec("UPDATE person SET badge = 'later' WHERE id = 2");
    expect(await refusal(world.link().resolve([shown.id], "restore"))).toMatchObject({ code: "row-changed" });
  });

  test("an id from before a change still dismisses", async () => {
    const { hub, world } = await disputed(sites);
    await hub.exec("UPDATE person SET phone = 'newer' WHERE id = 2");
    const [shown] = await open(world.link());
    await hub.exec("UPDATE person SET phone = 'newest' WHERE id = 2");
    expect(await world.link().resolve([shown.id], "dismiss")).toMatchObject([{ result: "dismissed" }]);
  });

  test("a request through storage fails on a changed row, which is then published as it is", async () => {
    const { hub, world } = await disputed(sites);
    const link = { ...world.link().link, to: { ...world.link().link.to, agent: "north" } };
    const [cloud, agent] = [operate(link, world.services), operate(link, { ...world.services, agent: "north" })];
    await world.tick([cloud]);
    const [shown] = await open(agent);
    await hub.exec("UPDATE person SET phone = 'newer' WHERE id = 2");
    await agent.resolve([shown.id], "restore");
    await world.tick([cloud]);
    expect(await hub.rows(PHONE)).toEqual([["newer"]]);

    const [again] = await open(agent);
    expect(again).toMatchObject({ current: { phone: "newer" }, failure: { code: "row-changed" } });
    await agent.resolve([again.id], "restore");
    await world.tick([cloud]);
    expect(await hub.rows(PHONE)).toEqual([["branch"]]);
    expect(await open(agent)).toEqual([]);
  });

  test("a child that has changed since it lost does not come back with its parent", async () => {
    const { hub, branch, world } = await loadedBranch(sites, { hub: STAFF });
    await hub.exec("DELETE FROM team WHERE id = 2");
    await branch.exec(
      "UPDATE team SET name = 'Desk' WHERE id = 2",
      "INSERT INTO person (id, team, badge) VALUES (3, 2, 'lost')",
    );
    await world.sync();
    await hub.exec("INSERT INTO person (id, team, badge) VALUES (3, 1, 'newer')");
    const team = (await open(world.link())).find(({ table }) => table.endsWith("team"));
    expect(await world.link().resolve([team.id], "restore")).toHaveLength(1);
    expect(await hub.rows("SELECT badge FROM person WHERE id = 3")).toEqual([["newer"]]);
    expect(await open(world.link())).toMatchObject([{ key: "3", current: { badge: "newer" } }]);
  });

  test("a delete that is in doubt at a branch with its own ids does not take a later edit", async () => {
    const schema = ["CREATE TABLE client (id AUTO_KEY, name nvarchar(20) NOT NULL)"];
    const { hub, branch, world } = await loadedBranch(
      [sites[0], "sqlite", sites[2]],
      { hub: schema },
      { ids: "mapped" },
    );
    await hub.exec("INSERT INTO client (name) VALUES ('Cat')");
    await branch.exec("INSERT INTO client (name) VALUES ('Dan')");
    await world.sync();
    await branch.exec("DELETE FROM client", "INSERT INTO client (name) VALUES ('Eve')", "DELETE FROM client");
    await branch.adapter.stampLog(world.now);
    await branch.adapter.pruneLog(Number.MAX_SAFE_INTEGER, world.now + 1);
    await world.sync();
    const shown = (await open(world.link())).find(({ winner }) => winner.name === "Cat");
    await branch.exec("UPDATE client SET name = 'Kit' WHERE name = 'Cat'");
    expect(await refusal(world.link().resolve([shown.id], "restore"))).toMatchObject({ code: "row-changed" });
  });
});
