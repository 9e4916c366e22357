// Runs a build of an earlier release on storage in memory.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { load as loadTypeScript } from "../simulation/load.js";
import { START } from "./scenario.js";

const { MemoryStorage } = loadTypeScript("../support/memory-storage.ts");

/** `dist` is that build's folder, and `databases` are the config's. The config is written to `folder`. */
export async function startRelease(format, dist, folder, databases) {
  const load = (path) => import(pathToFileURL(join(dist, "lib", path)).href);
  const { loadConfig } = await load("app/config/load.js");
  const { LIMITS } = await load("model/limits.js");
  const { operate } = await load(format === 1 ? "sync/link.js" : "sync/operations/link.js");
  const { planSetup } = await load("sync/setup/plan.js");
  const { openSqlite } = await load("sqlite/database.js");
  const { openSqlServer } = await load("sqlserver/database.js");

  const path = join(folder, "rowferry.json");
  const opened = new Map(
    Object.entries(databases).map(([name, { sqlite, connection }]) => [
      name,
      sqlite ? openSqlite(sqlite) : openSqlServer(connection),
    ]),
  );
  let ids = 0;
  const services = {
    storage: new MemoryStorage(() => world.now),
    limits: { ...LIMITS, pageRows: 4, partRows: 4 },
    database: async (name) => opened.get(name),
    now: () => world.now,
    newId: () => `old${++ids}`,
    report() {},
  };
  const world = {
    now: START,
    storage: services.storage,
    links: [],
    link: (name) => world.links.find(({ link }) => link.name === name),
    async setup(entries, options = { adopt: false }) {
      writeFileSync(path, JSON.stringify({ databases, links: entries }));
      const { links } = loadConfig(path, {});
      world.links = links.map((link) => operate(link, services, links));
      world.now++;
      const plan = await planSetup(links, services, options);
      assert.deepEqual(plan.problems, []);
      await plan.run();
    },
    async tick(links, outOfTime = () => false) {
      world.now += 10_000;
      for (const link of links) await link.tick(outOfTime);
    },
    async deliver(count = Infinity, outOfTime = () => false) {
      for (let left = count; left > 0 && world.storage.queue.length > 0; left--) {
        const { message } = world.storage.queue.shift();
        const link = world.links.find(({ link }) => link.id === message.link);
        await link.handle(message, outOfTime).catch((error) => assert.equal(error.name, "Refused"));
      }
    },
    close: () => Promise.all([...opened.values()].map((database) => database.close())),
  };
  return world;
}
