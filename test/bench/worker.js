// The product in a process of its own, so that its time and memory are not the benchmark's.
import { subscribe } from "node:diagnostics_channel";
import { sync } from "../../dist/lib/app/calls/sync.js";
import { loadConfig } from "../../dist/lib/app/config/load.js";
import { drive, run, syncOnce } from "../../dist/lib/app/runner/runner.js";
import { openApp } from "../../dist/lib/app/wiring.js";
import { withApplyThread } from "../../dist/lib/cli/apply-thread.js";
import "../../dist/lib/cli/young-generation.js";
import { planSetup } from "../../dist/lib/sync/setup/plan.js";

const counts = { storage: 0, stored: 0, sql: 0, batches: 0, bulkMs: 0 };
const applied = {};
subscribe("http.client.request.start", ({ request }) => {
  counts.storage++;
  counts.stored += Number(request.getHeader("content-length") ?? 0);
});

const config = loadConfig(process.argv[2], process.env);
if (Object.values(config.databases).some(({ engine }) => !engine.file)) {
  const { Request, Transaction } = (await import("mssql")).default;
  for (const [{ prototype }, methods] of [
    [Request, ["batch", "query", "bulk"]],
    [Transaction, ["begin", "commit"]],
  ]) {
    for (const method of methods) {
      const original = prototype[method];
      prototype[method] = function (...args) {
        counts.sql++;
        const [startedAt, result] = [performance.now(), original.apply(this, args)];
        return method === "bulk" ? result.finally(() => (counts.bulkMs += performance.now() - startedAt)) : result;
      };
    }
  }
}

const opened = await openApp({
  config,
  env: process.env,
  report(event) {
    if (event.type === "blocked") throw new Error(JSON.stringify(event));
    if (event.type !== "applied") return;
    counts.batches++;
    applied[event.link] = (applied[event.link] ?? 0) + 1;
  },
});
// As in `run` and `sync`. The commands that count calls handle their messages in this thread.
const app = withApplyThread(opened, process.env);
const stop = new AbortController();
const named = (groups) => app.links.filter(({ link }) => !groups || groups.includes(link.group));
const inTime = () => false;
let running;

const commands = {
  async setup(groups) {
    const plan = await planSetup(
      named(groups).map(({ link }) => link),
      app.services,
      { adopt: true },
    );
    await plan.run();
  },
  sync: (groups) => syncOnce(app, named(groups), stop.signal),
  /** All that the command `sync` does. */
  async request() {
    const { ok } = await sync(app, undefined, { signal: stop.signal, onProgress() {} });
    if (!ok) throw new Error("The sync did not catch up.");
  },
  async verify(groups) {
    const [link] = named(groups);
    const ticket = await link.requestVerify(false);
    const { equal } = await drive(app, [link], stop.signal, () => link.verification(ticket));
    if (!equal) throw new Error("verify found differences");
  },
  async resync(groups) {
    for (const link of named(groups)) await link.requestResync([]);
    await commands.sync(groups);
  },
  async journalSize(groups) {
    const blobs = app.services.storage.blobs(named(groups)[0].link.id, "main");
    let size = 0;
    for await (const { name } of blobs.list("")) size += (await blobs.read(name)).length;
    return size;
  },
  /** One turn of the timer and the messages that follow from it, with no polling in between. */
  async turn(groups) {
    for (const link of named(groups)) await link.tick(inTime);
    const queue = app.storage.queue(undefined);
    for (let leases = await queue.receive(32, 60); leases.length > 0; leases = await queue.receive(32, 60)) {
      for (const lease of leases) {
        await app.links.find(({ link }) => link.id === lease.message.link).handle(lease.message, inTime);
        await lease.remove();
      }
    }
  },
  /** Turns until a link is in step, and says how long its longest message of a branch's edits took. */
  async exchange(groups) {
    const [link] = named(groups);
    const ticket = await link.requestSync();
    const queue = app.storage.queue(undefined);
    let hubMs = 0;
    while ((await link.outcome(ticket)) === "pending") {
      await link.tick(inTime);
      for (let leases = await queue.receive(32, 60); leases.length > 0; leases = await queue.receive(32, 60)) {
        for (const lease of leases) {
          const { message } = lease;
          const startedAt = performance.now();
          await app.links.find(({ link }) => link.id === message.link).handle(message, inTime);
          if (message.lane === "up") hubMs = Math.max(hubMs, performance.now() - startedAt);
          await lease.remove();
        }
      }
    }
    return { hubMs };
  },
  async capture(groups) {
    for (const link of named(groups)) {
      await link.requestSync();
      await link.tick(inTime);
    }
  },
  /** What the first message to arrive does. The others would find nothing left. */
  async apply(groups) {
    for (const link of named(groups))
      await link.handle({ id: "bench", link: link.link.id, lane: "main", task: "apply", batch: 0 }, inTime);
  },
  async tick(groups) {
    for (const link of named(groups)) await link.tick(inTime);
  },
  pause: (groups) => Promise.all(named(groups).map((link) => link.setPaused(true))),
  resume: (groups) => Promise.all(named(groups).map((link) => link.setPaused(false))),
  states: (groups) => Promise.all(named(groups).map(async (link) => (await link.status()).state)),
  async run() {
    running = run(app, stop.signal);
  },
  async close() {
    stop.abort();
    await running;
    await app.close();
  },
};

process.on("message", async ({ command, groups }) => {
  const [before, startedAt, cpuBefore] = [{ ...counts }, performance.now(), process.cpuUsage()];
  const result = await commands[command](groups);
  const used = Object.fromEntries(Object.entries(counts).map(([name, count]) => [name, count - before[name]]));
  const peakMB = process.resourceUsage().maxRSS / 1024;
  const { user, system } = process.cpuUsage(cpuBefore);
  process.send({
    cpuMs: (user + system) / 1000,
    ms: performance.now() - startedAt,
    ...used,
    peakMB,
    applied,
    states: command === "states" && result,
    hubMs: result?.hubMs,
    result: command === "journalSize" && result,
  });
  if (command === "close") process.disconnect();
});
process.send("ready");
