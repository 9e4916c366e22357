import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { catchUp } from "./catch-up.js";
import { compare } from "./compare.js";
import { ENGINE } from "./databases.js";
import { branches, idle, oneWay, scaleOut, twoWay } from "./flatness.js";
import { isolation, latency } from "./latency.js";
import { masks } from "./masks.js";
import { moves } from "./moves.js";
import { withRig } from "./rig.js";
import { held, parked } from "./set-aside.js";
import { changes, growth, largeBatch, load, triggers, wideLoad } from "./throughput.js";
import { manyTables, oneWayTrips, twoWayTrips } from "./trips.js";
import { largeValues, shiftedUnique, temporaryIds } from "./two-way.js";
import { branchIds, twoWayChanges, twoWayLoad } from "./two-way-bulk.js";
import { warehouse } from "./warehouse.js";

const MEASUREMENTS = {
  load,
  wideLoad,
  changes,
  largeBatch,
  warehouse,
  catchUp,
  oneWayTrips,
  twoWayTrips,
  manyTables,
  latency,
  isolation,
  oneWay,
  twoWay,
  twoWayLoad,
  twoWayChanges,
  branchIds,
  temporaryIds,
  shiftedUnique,
  largeValues,
  held,
  parked,
  moves,
  masks,
  growth,
  compare,
  idle,
  branches,
  triggers,
  scaleOut,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    delay: { type: "string", default: "30" },
    json: { type: "boolean" },
    rows: { type: "string", default: "1000000" },
    rounds: { type: "string", default: "3" },
  },
});
const options = { rows: Number(values.rows), rounds: Number(values.rounds), delay: Number(values.delay) };
const names = positionals.length > 0 ? positionals : Object.keys(MEASUREMENTS);
if (
  names.some((name) => !Object.hasOwn(MEASUREMENTS, name)) ||
  !(options.rows > 0) ||
  options.rows % 10_000 !== 0 ||
  !(options.delay >= 0) ||
  !(options.rounds >= 1)
) {
  console.error(
    `Usage: npm run bench -- [--json] [--rows MULTIPLE_OF_10000] [--rounds N] [--delay MS] [${Object.keys(MEASUREMENTS).join(" ")}]`,
  );
  process.exit(2);
}

const machine = `${availableParallelism()} cores (${cpus()[0].model}), Node ${process.versions.node}`;
const report = { engine: ENGINE, machine, ...options, figures: {} };
const say = values.json ? console.error : console.log;
say(`${ENGINE}, ${options.rows.toLocaleString("en")} rows, ${machine}`);
for (const name of names) {
  report.figures[name] = await withRig((rig) => MEASUREMENTS[name](rig, options));
  say(`\n${name}`);
  for (const [label, figure] of Object.entries(report.figures[name])) {
    say(`  ${label.padEnd(52)}${figure.toLocaleString("en", { maximumSignificantDigits: 3 }).padStart(10)}`);
  }
}
if (values.json) console.log(JSON.stringify(report, null, 2));
