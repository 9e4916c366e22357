/** What a seed decides before anything runs. */
import { load } from "../simulation/load.js";

export const { Random } = load("world/random.ts");

/** The parts of the scenario. Each can be left out, so that one fault does not hide another. */
export const PARTS = {
  open: "transactions that stay open for a while",
  totals: "a trigger at every site keeps each sale's total",
  counters: "every site adds to columns that `merge` names",
  deletes: "rows without children are deleted",
  families: "rows are deleted with their descendants",
  moves: "the hub moves rows between slices",
  handovers: "branches hand rows over",
  keys: "branches hand reports over, which changes their keys",
  "hub-keys": "the hub moves reports likewise",
  held: "branches enter values that the hub refuses",
  migrations: "the hub adds, renames and drops columns",
  kills: "processes are killed and started again",
  stalls: "storage stops answering, without closing its connections",
  backlog: "a branch stays away, imports rows, and returns",
};

export const POLICIES = { hubWins: "hubWins", branchWins: "branchWins", newest: { newest: "changed" } };
export const ID_MODES = ["mapped", "temporary", "keep"];

/** Any nine seeds in a row have each pair of a policy and an id mode. `chosen` overrides what is drawn. */
export function drawPlan(seed, chosen) {
  const random = new Random(seed);
  return {
    seed,
    policy: Object.keys(POLICIES)[seed % 3],
    ids: ID_MODES[(seed + Math.floor(seed / 3)) % 3],
    cascades: random.chance(0.5),
    totalBy: random.pick(["sum", "difference"]),
    capture: random.pick(["changeTracking", "trigger"]),
    ...chosen,
  };
}
