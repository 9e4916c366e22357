// Bulk work on a two-way link, each kind beside its baseline. `cpu` is rowferry's own process.
import { COLUMNS, checkEqual, createTable, fill } from "./databases.js";

const TWO_WAY = { twoWay: "hubWins", ids: "keep" };

function figuresOf(name, cost, baseline) {
  return {
    [`${name}, ms`]: cost.ms,
    [`${name}, cpu ms`]: cost.cpuMs,
    [`${name}, kB to storage`]: cost.stored / 1e3,
    ...(cost.sql > 0 && { [`${name}, statements`]: cost.sql }),
    ...(baseline && {
      [`${name} / baseline, time`]: cost.ms / baseline.ms,
      [`${name} / baseline, cpu`]: cost.cpuMs / baseline.cpuMs,
    }),
  };
}

/** A link of its own from `source` to a new database, in a new process. */
async function openLink(rig, source, name, options) {
  const target = await rig.database();
  rig.configure({ source, target }, { [name]: { tables: [name], ...options } });
  const rowferry = await rig.start();
  await rowferry("setup");
  /** The second exchange counts what the first has left for later, such as a look at the rows that it wrote. */
  async function run(command = "exchange") {
    const cost = await rowferry(command, name);
    await checkEqual(source, target, [name], options.ids === "mapped" ? "parent" : "id");
    const rest = await rowferry("exchange", name);
    for (const measure of ["ms", "cpuMs", "stored", "sql"]) cost[measure] += rest[measure];
    return cost;
  }
  return { target, run };
}

/** Only SQLite's size can be read without the server's statistics. A branch's log is left out, since it is pruned. */
async function megabytesIn(database) {
  const logs = await database.rows("SELECT name FROM sqlite_schema WHERE name = 'rowferry_log'");
  for (const [log] of logs) await database.exec(`DELETE FROM ${log}`);
  const used =
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
  return Number(await database.rows(used)) / 1e6;
}

/** The first load of a tenth of the rows, one-way and two-way, both from cold. */
export async function twoWayLoad(rig, { rows }) {
  const [costs, sizes] = [[], []];
  for (const [name, options] of Object.entries({ down: {}, mutual: TWO_WAY })) {
    const source = await rig.database();
    await createTable(source, name);
    await fill(source, name, 1, rows / 10);
    const { target, run } = await openLink(rig, source, name, options);
    costs.push(await run("sync"));
    if (target.engine === "sqlite") sizes.push(await megabytesIn(target));
  }
  return {
    ...figuresOf("one-way", costs[0]),
    ...figuresOf("two-way", costs[1], costs[0]),
    ...(sizes.length > 0 && { "a branch's size, MB": sizes[1], "a branch / a target, size": sizes[1] / sizes[0] }),
    "peak MB": costs[1].peakMB,
  };
}

/** Changes to a quarter of a table that has a tenth of the rows: one-way, at the hub, and at the branch. */
export async function twoWayChanges(rig, { rows }) {
  const count = rows / 10;
  const update = (site, name, quarter) =>
    site.exec(`UPDATE ${name} SET quantity = ${quarter + 60}, amount = amount + 1 WHERE id % 4 = ${quarter}`);
  const insert = (site, name) => fill(site, name, count + 1, count * 1.25);
  async function loaded(name, options) {
    const source = await rig.database();
    await createTable(source, name);
    await fill(source, name, 1, count);
    const link = await openLink(rig, source, name, options);
    await link.run();
    const after = async (change) => change.then(() => link.run());
    return { source, target: link.target, after };
  }

  const down = await loaded("down", {});
  const updates = await down.after(update(down.source, "down", 0));
  const inserts = await down.after(insert(down.source, "down"));
  const { source: hub, target: branch, after } = await loaded("mutual", TWO_WAY);
  const atHub = await after(update(hub, "mutual", 0));
  const atBranch = await after(update(branch, "mutual", 1));
  const entered = await after(insert(branch, "mutual"));
  return {
    ...figuresOf("one-way updates", updates),
    ...figuresOf("the hub's updates", atHub, updates),
    ...figuresOf("a branch's updates", atBranch, updates),
    ...figuresOf("one-way inserts", inserts),
    ...figuresOf("a branch's inserts", entered, inserts),
    "peak MB": entered.peakMB,
  };
}

/** A branch enters a fortieth of the rows under each kind of id. The baseline is "keep". */
export async function branchIds(rig, { rows }) {
  const costs = {};
  for (const ids of ["keep", "mapped", "temporary"]) {
    const [hub, name] = [await rig.database(), `${ids}_ids`];
    const [integer, numbered] = hub.engine === "sqlite" ? ["integer", "AUTOINCREMENT"] : ["int", "IDENTITY"];
    const id = `${integer} PRIMARY KEY ${ids === "keep" ? "" : numbered}`;
    await hub.exec(`CREATE TABLE ${name} (id ${id}, parent int NOT NULL, name nvarchar(60) NOT NULL,
      amount decimal(12, 2) NOT NULL, placed datetime2(3) NOT NULL, quantity int NULL)`);
    const { target: branch, run } = await openLink(rig, hub, name, { ...TWO_WAY, ids });
    await run();
    await createTable(branch, "entered");
    await fill(branch, "entered", 1, rows / 40);
    const values = COLUMNS.replace("id, ", "");
    await branch.exec(
      ids !== "mapped"
        ? `INSERT INTO ${name} (${COLUMNS}) SELECT -id, ${values} FROM entered`
        : `INSERT INTO ${name} (${values}) SELECT ${values} FROM entered`,
    );
    costs[ids] = await run();
  }
  return {
    ...figuresOf("keep", costs.keep),
    ...figuresOf("mapped", costs.mapped, costs.keep),
    ...figuresOf("temporary", costs.temporary, costs.keep),
  };
}
