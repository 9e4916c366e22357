/** The command line of the generative test. */
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { Command, InvalidArgumentError } from "commander";
import { Coverage } from "./coverage.js";
import { Server } from "./databases.js";
import { draw } from "./draw.js";
import { loadBuild } from "./product.js";
import { runCase } from "./run.js";
import { runShare } from "./seeds.js";
import { describe, shrink } from "./shrink.js";

const SEEDS_SHOWN = 8;

const wholes = (text) => text.split(",").map(whole);

function whole(text) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

async function runOne(seed, setting, shrinking) {
  const result = await runCase(draw(seed, setting), setting);
  console.log(describe(seed, result.checker && shrinking ? await shrink(result, setting) : result));
  return !result.checker;
}

/** Gives each seed's result to `report`, from as many threads as there are `jobs`. */
async function runSeeds(count, setting, { from, only, jobs, lib }, report) {
  const share = (job) => ({ from: from + job, end: from + count, stride: jobs, only });
  const others = Array.from({ length: jobs - 1 }, (_, i) => {
    const worker = new Worker(new URL("seeds.js", import.meta.url), { workerData: { ...share(i + 1), lib } });
    return once(worker.on("message", report), "exit");
  });
  await Promise.all([runShare(share(0), setting, report), ...others]);
}

async function runMany(count, setting, options) {
  const coverage = new Coverage();
  const failures = new Map();
  const before = process.cpuUsage();
  await runSeeds(count, setting, options, (result) => {
    const { seed, checker, kind, message } = result;
    coverage.add(result);
    if (!checker) return;
    failures.set(
      kind,
      [...(failures.get(kind) ?? []), seed].sort((a, b) => a - b),
    );
    console.log(`Seed ${seed}, ${checker}: ${message.replace(/\s+/g, " ").slice(0, 240)}`);
  });
  const { user, system } = process.cpuUsage(before);

  for (const [kind, seeds] of options.shrink ? failures : []) {
    console.log(`\n== ${kind} ==`);
    await runOne(seeds[0], setting, true);
  }
  console.log(["", ...coverage.lines(options.pairs), ""].join("\n"));
  for (const [kind, seeds] of failures) {
    const more = seeds.length > SEEDS_SHOWN ? ", ..." : "";
    console.log(`${kind}: ${seeds.length} (${seeds.slice(0, SEEDS_SHOWN).join(", ")}${more})`);
  }
  const counts = Object.entries(coverage.outcomes).map(([outcome, seeds]) => `${seeds} ${outcome}`);
  console.log(`${counts.join(", ")}, in ${((user + system) / 1e6).toFixed(1)} s of CPU.`);
  if (coverage.refusesTooMuch) console.log("That is too many refused for the run to show anything.");
  return failures.size === 0 && !coverage.refusesTooMuch;
}

await new Command("npm run generate --")
  .description("Draws schemas, configs and histories, runs them on real databases, and checks the result.")
  .argument("[count]", "how many seeds", whole, 200)
  .option("--from <seed>", "the first seed", whole, 0)
  .option("--seed <seeds>", "run these seeds, such as 7 or 7,19, and print each as a script", wholes)
  .option("--only <features...>", "skip the seeds without these, such as follows, ids=mapped, tiers or leave", [])
  .option("--jobs <count>", "how many threads share the seeds", whole, 1)
  .option("--server", "put some sites on the server that TEST_SQLSERVER names")
  .option("--lib <folder>", "the dist/lib of another build")
  .option("--pairs", "list how often each pair of options was drawn")
  .option("--no-shrink", "do not shrink what fails")
  .action(async (count, options, command) => {
    const connection = process.env.TEST_SQLSERVER;
    if (options.server && !connection) command.error("--server needs a connection string in TEST_SQLSERVER.");
    if (options.jobs < 1 || (options.server && options.jobs > 1))
      command.error("--jobs must be at least 1, and 1 with --server.");
    const setting = { build: await loadBuild(options.lib), server: options.server && new Server(connection) };
    try {
      const passed = options.seed ? [] : [await runMany(count, setting, options)];
      for (const seed of options.seed ?? []) passed.push(await runOne(seed, setting, options.shrink));
      process.exitCode = passed.every(Boolean) ? 0 : 1;
    } finally {
      await setting.build.close();
      await setting.server?.close();
    }
  })
  .parseAsync();
