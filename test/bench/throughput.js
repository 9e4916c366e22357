import { directCopy, pagesOf, rowByRow } from "./baselines.js";
import { checkEqual, createTable, fill } from "./databases.js";
import { median, timed } from "./rig.js";
import { createWide, digestOf, fillWide, WIDE } from "./wide-table.js";

/** Opens connections and compiles statements on both paths, as a function app that is already running has. */
async function warmUp(source, target, rowferry) {
  await rowferry("sync", "warm");
  await target.exec("DELETE FROM warm");
  await directCopy(source, target, "warm");
}

async function pair(rig, tables, links) {
  const [source, target] = [await rig.database(), await rig.database()];
  for (const database of [source, target]) {
    for (const table of [["warm"], ...tables]) await createTable(database, ...table);
  }
  await fill(source, "warm", 1, 5_000);
  rig.configure({ source, target }, { warm: { tables: ["warm"] }, ...links });
  return { source, target };
}

export const load = (rig, { rows, rounds }) =>
  firstLoad(rig, rows, rounds, { create: createTable, fill: (source, table) => fill(source, table, 1, rows) });

/** A tenth of the rows, since each has eight times the values. */
export const wideLoad = (rig, { rows, rounds }) =>
  firstLoad(rig, rows / 10, rounds, {
    create: createWide,
    fill: (source, table) => fillWide(source, table, rows / 10),
    columns: WIDE,
  });

async function firstLoad(rig, rows, rounds, { create, fill, columns }) {
  const turns = Array.from({ length: rounds }, (_, round) => round);
  const links = Object.fromEntries(
    turns.map((round) => [`load${round}`, { tables: [{ name: "item", as: `copy${round}` }] }]),
  );
  const { source, target } = await pair(rig, [], links);
  await create(source, "item");
  await fill(source, "item");
  for (const round of turns) await create(target, `copy${round}`);
  const expected = await digestOf(pagesOf(source, "item", columns));
  const check = async (table) => {
    if ((await digestOf(pagesOf(target, table, columns))) !== expected)
      throw new Error(`${table} differs after the copy.`);
  };
  const rowferry = await rig.start();
  await rowferry("setup");
  await warmUp(source, target, rowferry);

  const results = [];
  for (const round of turns) {
    await target.exec("DROP TABLE IF EXISTS item");
    await create(target, "item");
    const before = process.cpuUsage();
    const direct = await timed(() => directCopy(source, target, "item", columns));
    const { user, system } = process.cpuUsage(before);
    await check("item");
    const ours = await rowferry("sync", `load${round}`);
    await check(`copy${round}`);
    results.push({ direct, directMicros: user + system, ...ours });
  }
  return {
    "direct copy, rows/s": median(results.map(({ direct }) => (rows / direct) * 1000)),
    "rowferry, rows/s": median(results.map(({ ms }) => (rows / ms) * 1000)),
    "rowferry / direct copy": median(results.map(({ direct, ms }) => direct / ms)),
    "direct copy, µs of its own CPU per row": median(results.map(({ directMicros }) => directMicros / rows)),
    "rowferry, µs of its own CPU per row": median(results.map(({ cpuMs }) => (cpuMs / rows) * 1000)),
    "peak MB": results.at(-1).peakMB,
  };
}

/** Inserts, updates and deletes over customers, their orders and the orders' lines. */
export async function changes(rig, { rows, rounds }) {
  const total = rows / 5;
  const share = (percent) => (total * percent) / 100;
  const tables = [["customer"], ["sale", "customer"], ["line", "sale"]];
  const names = tables.map(([name]) => name);
  const { source, target } = await pair(rig, tables, { shop: { tables: names } });
  await fill(source, "customer", 1, share(10));
  await fill(source, "sale", 1, share(20), share(10));
  await fill(source, "line", 1, share(50), share(20));
  const rowferry = await rig.start();
  await rowferry("setup");
  await rowferry("sync");

  const results = [];
  for (let round = 0; round < rounds; round++) {
    const [sales, lines, gone] = [share(20 + 10 * round), share(50 + 30 * round), share(20 * round)];
    await source.exec("UPDATE customer SET quantity = COALESCE(quantity, 0) + 1");
    await source.exec(`UPDATE sale SET amount = amount + 1 WHERE id <= ${share(10)}`);
    await fill(source, "sale", sales + 1, sales + share(10), share(10));
    await source.exec(`DELETE FROM line WHERE id <= ${gone + share(20)}`);
    await source.exec(`UPDATE line SET quantity = ${round + 100} WHERE id <= ${gone + share(40)}`);
    await fill(source, "line", lines + 1, lines + share(30), sales);

    const { ms } = await rowferry("sync", "shop");
    await checkEqual(source, target, names);
    // A sample, since all of them would take minutes at the same rate.
    const sample = await rowByRow(
      source,
      target,
      "line",
      `id > ${lines} AND id <= ${lines + Math.min(2_000, share(30))}`,
    );
    results.push({ ours: (total / ms) * 1000, single: (sample.rows / sample.ms) * 1000 });
  }
  return {
    changes: total,
    "row by row, changes/s": median(results.map(({ single }) => single)),
    "rowferry, changes/s": median(results.map(({ ours }) => ours)),
    "rowferry / row by row": median(results.map(({ ours, single }) => ours / single)),
  };
}

/** One transaction that changes every row. Staging rows while they are captured could save only the shorter of the two. */
export async function largeBatch(rig, { rows }) {
  const { source, target } = await pair(rig, [["item"]], { item: { tables: ["item"] } });
  await fill(source, "item", 1, rows / 5);
  const rowferry = await rig.start();
  await rowferry("setup");
  await rowferry("sync", "item");
  await source.exec("UPDATE item SET amount = amount + 1");
  const [captured, applied] = [await rowferry("capture", "item"), await rowferry("apply", "item")];
  await checkEqual(source, target, ["item"]);
  const percent = (ms) => (ms / (captured.ms + applied.ms)) * 100;
  return {
    seconds: (captured.ms + applied.ms) / 1000,
    "capture, % of that": percent(captured.ms),
    ...(target.engine === "sqlserver" && { "bulk loads of the stage, % of that": percent(applied.bulkMs) }),
  };
}

/** Each step runs in a new process, so that the peak is its own. */
export async function growth(rig, { rows }) {
  const sizes = { small: rows / 10, large: rows };
  const links = { small: { tables: ["small"] }, large: { tables: ["large"] } };
  const { source, target } = await pair(rig, [["small"], ["large"]], links);
  for (const [table, count] of Object.entries(sizes)) await fill(source, table, 1, count);
  const first = await rig.start();
  await first("setup");
  await first("close");

  const steps = {
    load: (rowferry, table) => rowferry("sync", table),
    async "one transaction"(rowferry, table) {
      await source.exec(`UPDATE ${table} SET amount = amount + 1`);
      return rowferry("sync", table);
    },
    verify: (rowferry, table) => rowferry("verify", table),
  };
  const figures = {};
  for (const [name, step] of Object.entries(steps)) {
    const results = [];
    for (const table of Object.keys(sizes)) {
      const rowferry = await rig.start();
      await source.exec("UPDATE warm SET amount = amount + 1");
      await rowferry("sync", "warm");
      results.push(await step(rowferry, table));
      await rowferry("close");
      await checkEqual(source, target, [table]);
    }
    const [small, large] = results;
    figures[`${name}: seconds for all rows`] = large.ms / 1000;
    figures[`${name}: time, 10 times the rows`] = large.ms / small.ms;
    figures[`${name}: peak MB`] = large.peakMB;
    figures[`${name}: memory, 10 times the rows`] = large.peakMB / small.peakMB;
  }
  return figures;
}

/** What trigger capture costs the application. */
export async function triggers(rig, { rows, rounds }) {
  const { source } = await pair(rig, [["plain"], ["logged"]], { logged: { tables: ["logged"] } });
  await (await rig.start())("setup");
  const bulk = rows / 10;
  const results = [];
  for (let round = 0; round < rounds; round++) {
    const times = {};
    for (const table of ["plain", "logged"]) {
      const inserted = await timed(() => fill(source, table, round * bulk + 1, (round + 1) * bulk));
      const single = await timed(async () => {
        for (let id = 1; id <= 300; id++) await source.exec(`UPDATE ${table} SET quantity = ${round} WHERE id = ${id}`);
      });
      times[table] = { inserted, single: single / 300 };
    }
    results.push(times);
  }
  const added = (kind) => median(results.map(({ plain, logged }) => logged[kind] - plain[kind]));
  const ratio = (kind) => median(results.map(({ plain, logged }) => logged[kind] / plain[kind]));
  return {
    "single-row update: ms added": added("single"),
    "single-row update: with / without": ratio("single"),
    "bulk insert: µs added per row": (added("inserted") / bulk) * 1000,
    "bulk insert: with / without": ratio("inserted"),
  };
}
