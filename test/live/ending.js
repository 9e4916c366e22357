/** Waits until nothing moves, and reads what the sites were left with. */
import { setTimeout as sleep } from "node:timers/promises";
import { BRANCHES, columnsByField, HUB, SITES, TABLES } from "./schema.js";
import { journalOf, readBlobs } from "./storage.js";
import { bySite } from "./world.js";

const MOST_ROUNDS = 30;
/** A ping is given up once no site has applied a batch for this long. A killed process hides a message for 30 s. */
const SILENCE_MS = 120_000;

/** Every site writes a row, and waits for all the others'. Whatever was committed before it has then travelled too. */
export async function ping({ ledger, databases, applications, installations }) {
  const round = ledger.nextNumber();
  const appliedAt = (site) => Date.parse(installations[site].events.findLast(({ type }) => type === "applied")?.time);
  const startedAt = Date.now();
  const isPatient = () => Date.now() - Math.max(startedAt, ...SITES.map(appliedAt).filter(Boolean)) < SILENCE_MS;
  const isBlocked = () => SITES.some((site) => installations[site].events.at(-1)?.type === "blocked");
  const arrived = await bySite(async (site) => {
    const query = (sql) => databases[site].query(sql);
    while (isPatient() && !isBlocked()) {
      const rows = await query("SELECT site, round FROM ping");
      if (rows.filter((row) => row.round === round).length === SITES.length) return true;
      if (rows.some((row) => row.site === site && row.round !== round))
        await applications[site].transact(() => query(`UPDATE ping SET round = ${round} WHERE site = '${site}'`));
      await sleep(100);
    }
    return false;
  });
  return Object.values(arrived).every(Boolean);
}

/** A site's rows in the oracle's terms, in an order that does not depend on the site. */
async function readRows(database, { ledger, plan }) {
  const tags = new Map();
  const found = [];
  for (const [table, { key, parent, counter }] of Object.entries(TABLES)) {
    const rows = await database.query(`SELECT * FROM ${table}`);
    const columns = Object.entries(columnsByField(Object.keys(rows[0] ?? {}), ledger.dropped)).sort();
    for (const row of rows) {
      const valuesOf = (names) => names.map((name) => row[name]).join();
      tags.set(`${table} ${valuesOf(key)}`, row.tag);
      found.push({
        table,
        tag: row.tag,
        key: plan.ids === "mapped" && key[0] === "id" ? undefined : valuesOf(key),
        place: parent ? (tags.get(`${parent.table} ${valuesOf(parent.columns)}`) ?? "nowhere") : row.store?.toString(),
        store: row.store?.toString(),
        values: Object.fromEntries(columns.map(([field, column]) => [field, row[column]])),
        count: row[counter],
        amount: row.amount,
        total: plan.parts.has("totals") ? row.total : undefined,
        changed: row.changed,
      });
    }
  }
  return found;
}

/** Pings until two rounds in a row have changed no row. No command is run, so `run` alone must get the sites there. */
async function settle(world) {
  let [rows, unchanged] = [undefined, 0];
  for (let round = 0; round < MOST_ROUNDS && unchanged < 2; round++) {
    const arrived = await ping(world);
    const now = await bySite((site) => readRows(world.databases[site], world));
    unchanged = JSON.stringify(now) === JSON.stringify(rows) ? unchanged + 1 : 0;
    rows = now;
    if (!arrived) return { rows, unsettled: "Rows no longer travel between all sites." };
  }
  return { rows, unsettled: unchanged < 2 ? "Rows go on changing, though no application writes." : undefined };
}

/** What each site lists of its own database. Its reports of another's may be old, cut short, or without values. */
async function listedAt(site, installation) {
  const { conflicts } = await installation.command(["conflicts", "--limit", "1000000"]);
  return conflicts.filter(({ kind }) => (kind === "conflict") === (site === HUB));
}

/** All that the oracle judges by. */
export async function readEnding(world) {
  const { ledger, installations, account, plan } = world;
  const { rows, unsettled } = await settle(world);
  await bySite((site) => installations[site].kill());
  const listed = Object.values(await bySite((site) => listedAt(site, installations[site]))).flat();
  const blobs = await bySite((site) => readBlobs(account, site), BRANCHES);
  return {
    entries: ledger.entries,
    dropped: ledger.dropped,
    failures: ledger.failures,
    mapped: plan.ids === "mapped",
    rows,
    unsettled,
    listed,
    events: SITES.flatMap((site) => installations[site].events.map((event) => ({ site, ...event }))),
    journals: await bySite((site) => journalOf(blobs[site]), BRANCHES),
    blobs,
  };
}
