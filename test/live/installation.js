/** rowferry as one site has it: a folder with the config, its own settings, and the `run` process. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { HUB } from "./schema.js";

/** A developer's own settings must not point the test at a real account. */
const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(AzureWebJobs|APPLICATIONINSIGHTS_|ROWFERRY_)/i.test(name)),
);

export class Installation {
  /** What `run` has logged, and an `exited` for each time that it ended unasked. */
  events = [];
  #site;
  #folder;
  #main;
  #running;

  constructor(site, folder, dist, env) {
    this.#site = site;
    this.#folder = join(folder, site);
    this.#main = join(dist, "lib/cli/main.js");
    this.env = env;
    mkdirSync(this.#folder);
  }

  configure(config) {
    writeFileSync(join(this.#folder, "rowferry.json"), JSON.stringify(config, null, 2));
  }

  #spawn(args, env) {
    return spawn(process.execPath, [this.#main, ...args, ...(this.#site === HUB ? [] : ["--agent", this.#site])], {
      cwd: this.#folder,
      env: { ...cleanEnv, ...this.env, ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
  }

  /** The document that `--json` prints. Unless the command exits 0, this throws all that it printed. */
  async command(args, env) {
    const child = this.#spawn([...args, "--json"], env);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    if (code !== 0) throw new Error(`At ${this.#site}, \`${args.join(" ")}\` exited with ${code}:\n${stdout}${stderr}`);
    return JSON.parse(stdout);
  }

  start() {
    const child = this.#spawn(["run", "--verbose", ...(this.#site === HUB ? ["--no-key"] : [])]);
    const log = (line) => appendFileSync(join(this.#folder, "run.log"), `${line}\n`);
    createInterface(child.stderr).on("line", log);
    createInterface(child.stdout).on("line", (line) => {
      log(line);
      if (line.endsWith("}")) this.events.push(JSON.parse(line));
    });
    const ended = once(child, "close").then(([code]) => child.killed || this.events.push({ type: "exited", code }));
    this.#running = { child, ended };
  }

  /** Whether it has started and is past its first work. */
  get isWorking() {
    const last = this.events.findLastIndex(({ type }) => type === "started");
    return this.#running !== undefined && last >= 0 && last < this.events.length - 1;
  }

  async kill() {
    const { child, ended } = this.#running ?? {};
    this.#running = undefined;
    child?.kill("SIGKILL");
    await ended;
  }
}
