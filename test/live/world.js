/** Builds a hub and three branches as their owners would, and takes them down again. */
import { join } from "node:path";
import pLimit from "p-limit";
import { startAzurite } from "../support/azurite-process.js";
import { Application } from "./application.js";
import { ServerDatabase, SqliteDatabase } from "./databases.js";
import { Installation } from "./installation.js";
import { Ledger } from "./ledger.js";
import { POLICIES } from "./plan.js";
import { BRANCHES, configOf, createTables, HUB, SITES } from "./schema.js";
import { Line } from "./storage.js";
import { openShop } from "./workload.js";

export async function bySite(make, sites = SITES) {
  return Object.fromEntries(await Promise.all(sites.map(async (site) => [site, await make(site)])));
}

/** Gives a function that opens a database on the server, and the settings that rowferry needs to meet the same server. */
async function openServer({ connection, busyTimeoutMs }, onEnd) {
  const { Server } = await import("../generative/databases.js");
  const server = new Server(connection);
  onEnd(() => server.close());
  const master = await ServerDatabase.open(connection, busyTimeoutMs);
  const needsModel = await master.query("SELECT CHANGE_TRACKING_CURRENT_VERSION()").then(
    () => false,
    () => true,
  );
  await master.close();
  const open = async () => {
    const database = await ServerDatabase.open((await server.take()).entry.connection, busyTimeoutMs);
    if (!needsModel) await database.query("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON");
    return database;
  };
  const rewrites = new URL("../support/tds-rewrites.js", import.meta.url);
  const env = needsModel ? { TEST_TDS_MODEL: "1", NODE_OPTIONS: `--import=${rewrites}` } : {};
  return { open, env };
}

/** `onEnd` takes each function that undoes a step. */
export async function buildWorld(plan, folder, onEnd) {
  const azurite = await startAzurite();
  onEnd(() => azurite.stop());
  const account = azurite.account();
  const server = plan.onServer.length > 0 ? await openServer(plan, onEnd) : undefined;
  const ledger = new Ledger();

  const [lines, databases, installations, applications] = [{}, {}, {}, {}];
  for (const site of SITES) {
    lines[site] = await Line.open(account);
    onEnd(() => lines[site].close());
    databases[site] = plan.onServer.includes(site)
      ? await server.open()
      : new SqliteDatabase(join(folder, `${site}.db`), plan.busyTimeoutMs);
    onEnd(() => databases[site].close());
    for (const sql of createTables(site, databases[site], plan)) await databases[site].query(sql);
    installations[site] = new Installation(site, folder, plan.lib, { ...server?.env });
    onEnd(() => installations[site].kill());
    applications[site] = new Application(site, databases[site], ledger, plan);
  }
  if (!(await applications[HUB].transact(openShop))) throw new Error(ledger.failures[0]?.message);
  for (const site of SITES) await databases[HUB].query(`INSERT INTO ping VALUES ('${site}', 0)`);

  const hub = installations[HUB];
  hub.env.AzureWebJobsStorage = lines[HUB].connectionString;
  const config = configOf(databases, plan, POLICIES[plan.policy]);
  for (const site of SITES) installations[site].configure(config);
  await hub.command(["setup", "--yes"]);
  // A key holds the address at which it was issued, so each is issued through its own site's line.
  for (const site of BRANCHES) {
    const { key } = await hub.command(["agent", "add", site], { AzureWebJobsStorage: lines[site].connectionString });
    installations[site].env.ROWFERRY_AGENT_KEY = key;
  }
  await bySite((site) => installations[site].command(["setup", "--yes"]), BRANCHES);

  const stops = await bySite(() => pLimit(1));
  const whileStopped = (site, act) =>
    stops[site](async () => {
      await installations[site].kill();
      await act();
      installations[site].start();
    });
  return { plan, account, ledger, lines, databases, installations, applications, whileStopped };
}
