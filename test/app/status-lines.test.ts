import { expect, test } from "vitest";
import { detailsOf, poisonLines } from "../../lib/cli/commands/status.ts";

const linesFor = (...states) =>
  detailsOf({ attention: [], notes: [], tables: states.map((state, i) => ({ name: `t${i}`, state })) } as never).own;

test("status names a table that is loading, and counts those that are being verified", () => {
  expect(linesFor("loading", "verifying", "ok")).toEqual(["loading t0", "verifying t1"]);
  expect(linesFor(...Array(500).fill("verifying"))).toEqual(["verifying 500 tables"]);
});

test("status says that a sync has not ended, unless the link's state says why", () => {
  const linesOf = (link) => detailsOf({ attention: [], notes: [], tables: [], ...link } as never).own;
  expect(linesOf({ state: "ok", syncing: true })).toEqual(["A requested sync has not ended."]);
  expect([...linesOf({ state: "ok" }), ...linesOf({ state: "paused", syncing: true })]).toEqual([]);
});

test("status speaks of the poison queue only where no block explains it, and then says how to empty it", () => {
  const linesOf = (poison, ...links) => poisonLines(poison, links).join("");
  expect(linesOf(1, { state: "ok" }, { state: "blocked" })).toBe("");
  expect(linesOf(1, { state: "paused", blocked: true })).toBe("");
  expect(linesOf(0, { state: "ok" })).toBe("");
  expect(linesOf(2, { state: "ok" })).toMatch(/^2 messages in the poison queue.*`rowferry replay`/);
});
