/** One run of the live test, from empty databases to a verdict. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ping, readEnding } from "./ending.js";
import { judge } from "./oracle.js";
import { faultLines, summary, writeRecords } from "./report.js";
import { SITES } from "./schema.js";
import { troubles } from "./troubles.js";
import { buildWorld } from "./world.js";

/** A run that has lost this many writes has failed, and might otherwise never reach its count. */
const MOST_FAILURES = 20;

async function play(world, say) {
  const { plan, ledger, installations, applications } = world;
  for (const site of SITES) installations[site].start();
  const noted = [];
  if (!(await ping(world))) return noted;

  let isBroken = false;
  const isOver = () => isBroken || ledger.transactions >= plan.transactions || ledger.failures.length >= MOST_FAILURES;
  const note = (kind, detail) => noted.push({ kind, at: new Date(), detail: structuredClone(detail) });
  const progress = setInterval(() => say(`${ledger.transactions} transactions so far.`), 60_000);
  const work = [...SITES.map((site) => applications[site].run(isOver)), ...troubles({ ...world, isOver, note })];
  try {
    await Promise.all(work);
  } finally {
    isBroken = true;
    clearInterval(progress);
    await Promise.allSettled(work);
  }
  return noted;
}

/** Whether the run found no fault. If it did, its databases, logs and records stay in a folder that it names. */
export async function runLive(plan, print) {
  const startedAt = performance.now();
  const say = (text) => print(`${String(Math.round((performance.now() - startedAt) / 1000)).padStart(4)} s  ${text}`);
  const folder = mkdtempSync(join(tmpdir(), "rowferry-live-"));
  const undo = [];
  let passed = false;
  try {
    const world = await buildWorld(plan, folder, (step) => undo.unshift(step));
    say("The sites are set up.");
    const noted = await play(world, say);
    say("The applications have stopped.");
    const ending = await readEnding(world);
    const faults = judge(ending);
    passed = faults.length === 0;
    if (!passed) writeRecords(folder, ending, faults, noted);
    for (const line of [...summary(ending, world, noted), ...faultLines(faults)]) say(line);
    return passed;
  } finally {
    for (const step of undo)
      await Promise.resolve()
        .then(step)
        .catch((error) => say(`Could not clear up: ${error.message}`));
    if (passed) rmSync(folder, { recursive: true, force: true });
    say(passed ? "No fault was found." : `The records are in ${folder}.`);
  }
}
