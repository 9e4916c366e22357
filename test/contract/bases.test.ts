import { describe, expect, test } from "vitest";
import { collect } from "../../lib/model/chunks.ts";
import { basesOf, readBases } from "../../lib/sync/replica/bases.ts";
import { ENGINES } from "../support/databases.ts";
import { notesText } from "../support/notes.ts";
import { loadedBranch } from "../support/offices.ts";

const context = { link: { id: "link" } };

function tableOf(...columnNames) {
  const positionsOf = (names) => names.map((name) => columnNames.indexOf(name));
  return { id: "item", columnNames, keyNames: ["id"], positionsOf, identify: (key) => `${key}`.toLowerCase() };
}

const values = (id, stock, ...more) =>
  Object.fromEntries([["__proto__", "own"], ["id", id], ["stock", stock], ...more]);

const BASES = [
  { key: ["a"], values: values("a", 0) },
  { key: ["b"], values: values("b", { int: "9007199254740993" }), sent: 3, before: values("B", 0) },
  { key: ["c"], values: values("c", 0), sent: 3, before: values("c", null) },
  { key: ["d"], values: values("d", null), sent: 3, before: null },
  { key: ["e"], values: null, sent: 3, before: values("e", 1) },
  { key: ["F"], values: values("f", 1) },
  { key: ["g"], values: { id: "g" }, former: { gone: 1 } },
  { key: ["h"], values: values("h", 1, ["more", 2]) },
  { key: ["i"], values: values("i", { digest: "x" }), sent: 3, before: { id: "i" }, adopted: true, drifted: true },
];

describe.each(ENGINES)("a branch's bases on %s", (engine) => {
  async function stored() {
    const { branch } = await loadedBranch(["sqlite", engine, "trigger"], {
      hub: ["CREATE TABLE t (id int NOT NULL PRIMARY KEY)"],
    });
    const database = branch.adapter;
    const write = (table, work) =>
      database.write((transaction) => work(basesOf({ context, database, transaction }, table)));
    const read = (table, work) => database.read((reader) => work(readBases({ context, database, reader }, table)));
    await write(tableOf("__proto__", "id", "stock"), (bases) => bases.put(BASES));
    return { branch, write, read };
  }

  test("come back as they were put, whatever columns the table has by then", async () => {
    const { read } = await stored();
    for (const table of [tableOf("__proto__", "id", "stock"), tableOf("stock", "__proto__", "id"), tableOf("id")]) {
      const keys = [...BASES.map(({ key }) => key), ["none"], undefined];
      expect(await read(table, (bases) => bases.get(keys))).toEqual([...BASES, undefined, undefined]);
      expect(await read(table, (bases) => collect(bases.pages()))).toEqual(BASES);
    }
  });

  test("name their columns once, and can be replaced under other columns", async () => {
    const { branch, write, read } = await stored();
    const many = Array.from({ length: 50 }, (_, id) => ({ key: [id], values: { id, quantity: id } }));
    const replaced = { key: ["a"], values: { id: "a", quantity: 1 } };
    await write(tableOf("id", "quantity"), async (bases) => {
      await bases.put(many);
      await bases.replace([replaced]);
    });
    expect((await notesText(branch)).match(/quantity/g)).toHaveLength(1);
    expect(await read(tableOf("id"), (bases) => bases.get([[7], ["a"], ["b"]]))).toEqual([many[7], replaced, BASES[1]]);
  });
});
