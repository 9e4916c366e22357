import { checkEqual, createTable, fill } from "./databases.js";
import { median } from "./rig.js";

const BATCHES = 700;

/** What the target takes for a backlog of small batches, against the same rows in one. */
export async function catchUp(rig, { rows, rounds }) {
  const each = Math.ceil(rows / 10_000);
  const [source, target] = [await rig.database(), await rig.database()];
  const tables = ["warm", "one", "many"];
  for (const table of tables) await createTable(source, table);
  rig.configure({ source, target }, Object.fromEntries(tables.map((table) => [table, { tables: [table] }])));
  const rowferry = await rig.start();
  await rowferry("setup");
  for (const table of tables) await fill(source, table, 1, 1);
  await rowferry("sync");

  async function backlog(table, batches, round) {
    const size = (each * BATCHES) / batches;
    for (let batch = round * batches; batch < (round + 1) * batches; batch++) {
      await fill(source, table, 2 + batch * size, 1 + (batch + 1) * size);
      await rowferry("capture", table);
    }
    return rowferry("apply", table);
  }
  await backlog("warm", 1, 0);
  const results = [];
  for (let round = 0; round < rounds; round++)
    results.push({ one: await backlog("one", 1, round), many: await backlog("many", BATCHES, round) });
  await checkEqual(source, target, tables);
  const of = (figure) => median(results.map(figure));
  return {
    "rows in each small batch": each,
    "one batch: ms": of(({ one }) => one.ms),
    [`${BATCHES} batches: ms`]: of(({ many }) => many.ms),
    [`${BATCHES} batches: transactions`]: of(({ many }) => many.batches),
    [`${BATCHES} batches: storage calls`]: of(({ many }) => many.storage),
    "many against one": of(({ one, many }) => many.ms / one.ms),
    "many against one, in CPU time": of(({ one, many }) => many.cpuMs / one.cpuMs),
  };
}
