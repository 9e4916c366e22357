/** One site's application, which writes at its own pace whatever rowferry is doing. */
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { Random } from "./plan.js";
import { SITES } from "./schema.js";
import { Transaction } from "./transaction.js";
import { actionsAt } from "./workload.js";

const OPEN_MS = [20, 400];
/** The share of its time that the application spends in open transactions. */
const OPEN_SHARE = 0.25;
/** After a wait, it catches up with at most this much of its schedule. */
const CATCH_UP_MS = 500;

export class Application {
  /** How many of its transactions have ended, in any way. */
  attempts = 0;
  #oneAtATime = pLimit(1);

  constructor(site, database, ledger, plan) {
    const random = new Random(plan.seed * SITES.length + SITES.indexOf(site));
    Object.assign(this, { site, database, ledger, plan, random });
  }

  async run(isOver) {
    const { plan, random } = this;
    const actions = actionsAt(this.site, plan.parts);
    const intervalMs = (1000 * SITES.length) / plan.rate;
    const openChance = plan.parts.has("open") ? (OPEN_SHARE * intervalMs * 2) / (OPEN_MS[0] + OPEN_MS[1]) : 0;
    for (let due = performance.now(); !isOver(); ) {
      const act = random.pick(actions);
      await this.transact(async (work) => {
        await act(work);
        if (work.entries.length > 0 && random.chance(openChance)) await sleep(random.between(...OPEN_MS));
      });
      due = Math.max(due + intervalMs, performance.now() - CATCH_UP_MS);
      await sleep(Math.max(0, due - performance.now()));
    }
  }

  /** Whether it committed. If `act` returns a function, that is called after the commit. */
  transact(act) {
    const { site, database, ledger } = this;
    return this.#oneAtATime(async () => {
      const work = new Transaction(this);
      try {
        await database.begin();
        const afterCommit = await act(work);
        for (const entry of work.entries) entry.at = Date.now();
        await database.query("COMMIT");
        if (work.entries.length > 0) ledger.commit(work.entries);
        if (typeof afterCommit === "function") afterCommit();
        return true;
      } catch (error) {
        if (!error.code) throw error;
        await database.rollBack();
        if (!database.isRace(error)) ledger.failures.push({ site, at: Date.now(), message: error.message });
        return false;
      } finally {
        this.attempts++;
      }
    });
  }
}
