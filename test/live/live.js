/** The command line of the live test. */
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Command, InvalidArgumentError, Option } from "commander";
import { drawPlan, ID_MODES, PARTS, POLICIES } from "./plan.js";
import { runLive } from "./run.js";
import { SITES } from "./schema.js";

/** A short run is spread over this long, so that many batches cross its writes. */
const LEAST_SECONDS = 20;
const HIGHEST_RATE = 200;

function whole(text) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

const listOf = (names) => (text) => {
  const chosen = text.split(",");
  if (!chosen.every((name) => names.includes(name))) throw new InvalidArgumentError(`Choose from ${names}.`);
  return chosen;
};

const partNames = Object.keys(PARTS);

await new Command("npm run live --")
  .description("Runs a hub and three branches under `rowferry run` while their applications write, and judges the end.")
  .argument("[transactions]", "how many, at all sites together", whole, 3000)
  .option("--seed <number>", "draws the policy, the id mode and the workload, but not the timing", whole, 0)
  .addOption(new Option("--policy <name>", "in place of the seed's").choices(Object.keys(POLICIES)))
  .addOption(new Option("--ids <mode>", "in place of the seed's").choices(ID_MODES))
  .option("--only <parts>", "only these parts of the scenario, such as moves,families", listOf(partNames), partNames)
  .option("--without <parts>", "leave these parts out", listOf(partNames), [])
  .option("--rate <number>", `transactions a second (default: ${HIGHEST_RATE}, or fewer in a short run)`, whole)
  .option("--backlog <rows>", "what the absent branch imports (default: half as many as transactions)", whole)
  .option("--busy-timeout <ms>", "how long an application waits for a lock", whole, 5000)
  .option("--server [sites]", "put all sites, or these, on the server that TEST_SQLSERVER names", listOf(SITES))
  .option("--lib <folder>", "the dist of another build", fileURLToPath(new URL("../../dist", import.meta.url)))
  .addHelpText("after", `\nParts:\n${partNames.map((name) => `  ${name.padEnd(12)}${PARTS[name]}`).join("\n")}`)
  .action(async (transactions, { seed, only, without, busyTimeout, server = [], lib, ...chosen }, command) => {
    const [connection, onServer] = [process.env.TEST_SQLSERVER, server === true ? SITES : server];
    if (onServer.length > 0 && !connection) command.error("--server needs a connection string in TEST_SQLSERVER.");
    const plan = drawPlan(seed, {
      transactions,
      parts: new Set(only.filter((part) => !without.includes(part))),
      rate: Math.min(HIGHEST_RATE, transactions / LEAST_SECONDS),
      backlog: Math.floor(transactions / 2),
      busyTimeoutMs: busyTimeout,
      lib: resolve(lib),
      connection,
      onServer,
      ...chosen,
    });
    const { policy, ids, cascades, totalBy, capture } = plan;
    const drawn = [policy, `${ids} ids`, cascades ? "cascades" : "no cascades", `totals by ${totalBy}`];
    console.log(`Seed ${seed}: ${[...drawn, ...(onServer.includes(SITES[0]) ? [capture] : [])].join(", ")}.`);
    process.exitCode = (await runLive(plan, console.log)) ? 0 : 1;
  })
  .parseAsync();
