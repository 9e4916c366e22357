/** Follows a page of the manual with the built command line. The test does what the page says in prose. */
import { execFile } from "node:child_process";
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { parse } from "jsonc-parser";
import { expect } from "vitest";
import { cleanEnv, installInto, Workspace } from "../support/cli.ts";
import { createDatabase } from "../support/databases.ts";
import { MODEL_ENV } from "../support/tds-model.ts";

export class Reader {
  readonly space = new Workspace();
  /** The folder on the agent's machine, where `node rowferry.js` runs. */
  readonly site = new Workspace();
  /** What the reader types in place of a word of a command. */
  readonly typed = { 7071: "0" };
  /** The storage account that `azd provision` makes. */
  account: string | undefined;
  /** The latest command that keeps running. */
  running;
  config;
  readonly #text;
  readonly #engine;
  readonly #commands;

  constructor(page: string, engine: string) {
    this.#text = readFileSync(new URL(`../../docs/${page}.md`, import.meta.url), "utf8");
    this.#engine = engine;
    this.#commands = this.blocks("sh").flatMap((block) => block.replace(/ +#\s.*/g, "").split("\n"));
    this.config = parse(this.blocks("json")[0] ?? "null");
    installInto(this.space);
  }

  blocks(language: string): string[] {
    return [...this.#text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)\n\`\`\``, "gms"))].map(([, block]) => block);
  }

  /** Adds a line to `.env`, if the page asks for that setting. */
  set(name: string, value: string, folder = this.space) {
    expect(this.#text).toContain(name);
    appendFileSync(folder.path(".env"), `${name}=${value}\n`);
  }

  async database(setting: string, statements: string[] = [], folder = this.space) {
    const database = await createDatabase(this.#engine, ...statements);
    for (const { env } of [this.space, this.site]) Object.assign(env, MODEL_ENV);
    this.set(setting, database.location, folder);
    return database;
  }

  /** Saves the page's config, after any edit to it. On SQLite, each setting holds a file's path. */
  save(edit = (_config) => {}) {
    edit(this.config);
    const text = JSON.stringify(this.config);
    const config = JSON.parse(this.#engine === "sqlite" ? text.replaceAll('"connection":', '"sqlite":') : text);
    for (const folder of [this.space, this.site]) folder.configure(config);
  }

  /** Runs the page's commands up to and including the next that contains `words`. Gives what that one printed. */
  async through(words: string): Promise<string> {
    for (;;) {
      const command = this.#commands.shift();
      if (command === undefined) throw new Error(`The page has no further command with "${words}".`);
      const printed = await this.#run(command);
      if (command.includes(words)) return printed;
    }
  }

  /** Passes over the next command, for which the test has a stand-in. Gives its arguments. */
  skip(words: string): string[] {
    const command = this.#commands.shift();
    expect(command).toContain(words);
    return command.split(" ").slice(2);
  }

  async finish() {
    while (this.#commands.length > 0) await this.#run(this.#commands.shift());
  }

  /** Ctrl+C. */
  async stop() {
    this.running.child.kill("SIGTERM");
    await this.running.ended;
  }

  async #run(command: string) {
    const [line, file] = command.split(" > ");
    const [program, name, ...args] = line.split(" ").map((word) => this.typed[word] ?? word);
    if (name === "rowferry.js") return this.#rowferry(this.site, [...args, "--agent", this.#agent()]);
    if (name === "rowferry") {
      const printed = await this.#rowferry(this.space, args);
      if (file) writeFileSync(this.space.path(file), printed);
      return printed;
    }
    if (program === "node") {
      const options = { cwd: this.space.folder, env: { ...cleanEnv, ...this.space.env } };
      const { stdout, stderr } = await promisify(execFile)(process.execPath, [name], options);
      return stdout + stderr;
    }
    if (line === "azd provision") this.#provision();
    // `run` stands in for the function app.
    else if (line === "azd up") await this.#start(this.space, []);
    else expect(["az", "azd", "echo", "npm"]).toContain(program);
  }

  async #rowferry(folder: Workspace, [command, ...args]: string[]) {
    if (command === "run") return this.#start(folder, args);
    if (command === "setup") return folder.succeed("setup", "--yes", ...args);
    if (command !== "service") return folder.succeed(command, ...args);
    // Installing takes an administrator. test/deploy covers that, and here the service's work runs in its place.
    expect(args.shift()).toBe("install");
    await folder.succeed("setup", "--yes", ...(folder === this.site ? args : []));
    return this.#start(folder, args);
  }

  /** Gives the first line of the log. */
  async #start(folder: Workspace, args: string[]) {
    this.running = folder.start("run", ...args);
    await expect.poll(() => this.running.output.stdout).toContain("\n");
    return this.running.output.stdout.split("\n")[0];
  }

  #agent() {
    return Object.values(this.config.databases).find(({ agent }) => agent).agent;
  }

  #provision() {
    mkdirSync(this.space.path(".azure/prod"), { recursive: true });
    writeFileSync(this.space.path(".azure/config.json"), '{"defaultEnvironment":"prod"}');
    writeFileSync(this.space.path(".azure/prod/.env"), `AzureWebJobsStorage="${this.account}"\n`);
  }
}
