/** What a run prints and leaves behind. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { groupBy } from "./evidence.js";

const FAULTS_SHOWN = 3;

const counted = (items, kindOf) =>
  [...groupBy(items, kindOf)].map(([kind, { length }]) => `${length} ${kind}`).join(", ") || "none";

export function summary({ entries, listed, events }, { ledger, databases }, troubles) {
  const waits = Object.entries(databases).map(([site, { longestWaitMs }]) => `${site} ${longestWaitMs} ms`);
  const batches = events.filter(({ type }) => ["applied", "reloading"].includes(type));
  return [
    `${ledger.transactions} transactions: ${counted(entries, ({ op, place }) => (op === "update" && place ? "moves" : `${op}s`))}.`,
    `Troubles: ${counted(troubles, ({ kind }) => kind)}.`,
    `Batches: ${counted(batches, ({ type }) => type)}. Listed: ${counted(listed, ({ kind }) => kind)}.`,
    `The applications' longest waits: ${waits.join(", ")}.`,
  ];
}

export function faultLines(faults) {
  return [...groupBy(faults, ({ check }) => check)].flatMap(([check, found]) => [
    `FAULT ${check}: ${found.length}`,
    ...found.slice(0, FAULTS_SHOWN).map(({ tag, message }) => `  ${tag ? `${tag}: ` : ""}${message}`),
  ]);
}

/** One JSON line for each thing, so that searching the files for a tag tells that row's story. */
export function writeRecords(folder, { entries, listed, rows, blobs }, faults, troubles) {
  const timed = (item) => ({ ...item, at: new Date(item.at) });
  const files = {
    faults,
    troubles,
    listed,
    ledger: entries.map(timed),
    rows: Object.entries(rows).flatMap(([site, rows]) => rows.map((row) => ({ site, ...row }))),
    blobs: Object.entries(blobs).flatMap(([site, texts]) =>
      Array.from(texts, ([name, text]) => ({ site, name, content: JSON.parse(text) })),
    ),
  };
  for (const [name, items] of Object.entries(files))
    writeFileSync(join(folder, `${name}.jsonl`), items.map((item) => `${JSON.stringify(item)}\n`).join(""));
}
