// Opens what write-fixture.js left in format-1/ or format-2/ with today's code.
import { readdirSync, readFileSync } from "node:fs";
import { createDatabase } from "../support/databases.ts";
import { World } from "../support/world.ts";
import { DATABASE_IDS } from "./leftovers.js";
import { LINKS, START } from "./scenario.js";

export async function openFixture(format, links = LINKS) {
  const folder = new URL(`format-${format}/`, import.meta.url);
  const read = (name) => readFileSync(new URL(name, folder), "utf8");
  const rowsOf = (name) =>
    read(name)
      .trimEnd()
      .split("\n")
      .map((line) => line.split("\t"));

  const sites = {};
  for (const file of readdirSync(folder).filter((name) => name.endsWith(".sql")))
    sites[file.replace(".sql", "")] = await createDatabase("sqlite", read(file));
  const entries = Object.entries(sites).map(([name, site]) => [name, [site, { id: DATABASE_IDS[name] }]]);
  const world = new World(Object.fromEntries(entries), links);
  for (const [name, at, text] of rowsOf("blobs.tsv")) world.storage.files.set(name, { text, writtenAt: Number(at) });
  for (const [key, json] of rowsOf("entities.tsv")) world.storage.records.set(key, { json, etag: "old" });
  // An hour later, so that pruning is due as well.
  world.now = START + 3_600_000;
  return { world, ...sites };
}
