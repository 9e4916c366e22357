/** What befalls the sites while their applications write. Each trouble runs until `isOver`. */
import { setTimeout as sleep } from "node:timers/promises";
import { migrate } from "./migrations.js";
import { Random } from "./plan.js";
import { BRANCHES, HUB, SITES } from "./schema.js";
import { importRows } from "./workload.js";

/** A stall begins at one of these, so that some begin while a batch is half read or half written. */
const REQUESTS = [/^/, /^GET \S*\/parts/, /^PUT \S*\/parts/, /^GET \S*\/(batches|bundles)/, /^PUT \S*\/batches/];
const IMPORT_ROWS = 250;

async function until(isSo) {
  while (!isSo()) await sleep(20);
}

/** Calls `act` about `times` times in a short run, and every `most` transactions in a long one. */
async function repeat({ ledger, plan, random, isOver }, times, most, act) {
  for (;;) {
    const due = ledger.transactions + Math.min(plan.transactions / times, most) * (0.5 + random.fraction());
    await until(() => isOver() || ledger.transactions >= due);
    if (isOver()) return;
    await act();
  }
}

const TROUBLES = {
  migrations: (world) =>
    repeat(world, 10, 3000, async () => {
      if (await world.applications[HUB].transact(migrate)) world.note("migrations", world.ledger.extras);
    }),

  kills: (world) =>
    repeat(world, 5, 3000, async () => {
      const site = world.random.pick(SITES);
      const installation = world.installations[site];
      if (!installation.isWorking) return;
      world.note("kills", site);
      await world.whileStopped(site, () => sleep(world.random.between(0, 1000)));
    }),

  /** A stall outlasts two of the application's writes, so a write that waits for storage fails on any machine. */
  stalls: (world) =>
    repeat(world, 12, 2000, async () => {
      const site = world.random.pick(SITES);
      const [line, application] = [world.lines[site], world.applications[site]];
      const givenUpAt = Date.now() + 3000;
      line.stallAt(world.random.pick(REQUESTS));
      await until(() => line.isStalled || Date.now() > givenUpAt);
      if (line.isStalled) {
        world.note("stalls", site);
        await sleep(world.random.between(200, 3000));
        const { attempts } = application;
        await until(() => application.attempts >= attempts + 2 || world.isOver());
      }
      line.resume();
    }),

  async backlog({ ledger, plan, random, applications, whileStopped, note, isOver }) {
    const site = random.pick(BRANCHES);
    const reached = (share) => until(() => isOver() || ledger.transactions >= plan.transactions * share);
    await reached(0.4);
    await whileStopped(site, async () => {
      for (let left = plan.backlog; left > 0; left -= IMPORT_ROWS) {
        await applications[site].transact(importRows(Math.min(left, IMPORT_ROWS)));
        await sleep(10);
      }
      await reached(0.5);
    });
    note("returns", site);
  },
};

export function troubles(world) {
  return Object.entries(TROUBLES).map(
    ([part, trouble], i) =>
      world.plan.parts.has(part) && trouble({ ...world, random: new Random(-1 - i - world.plan.seed * 10) }),
  );
}
