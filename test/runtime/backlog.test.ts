import { expect, test } from "vitest";
import { Backlog, TIE } from "../../lib/sync/twoway/pieces/backlog.ts";

const NO_TIES = { offers: [], wants: [] };
const change = (name) => ({ name, weight: 1 });
const names = (changes) => [...changes].map(({ name }) => name);

test("among 50,000 families, each child takes its own parent and no other", () => {
  const backlog = new Backlog();
  const ids = Array.from({ length: 50_000 }, (_, i) => i);
  for (const id of ids) backlog.add(change(`line ${id}`), { offers: [], wants: [[`new sale ${id}`, TIE.needs]] });
  for (const id of ids) backlog.add(change(`sale ${id}`), { offers: [`new sale ${id}`], wants: [] });
  const groups = ids.map((id) => names(backlog.choose(1, [backlog.get(`line ${id}`)], true, [])).join());
  expect(groups).toEqual(ids.map((id) => `line ${id},sale ${id}`));
});

test("a change that replaces another takes its place, and none of its ties", () => {
  const backlog = new Backlog();
  backlog.add(change("a"), { offers: ["old"], wants: [["b", TIE.needs]] });
  backlog.add(change("b"), { offers: ["b"], wants: [] });
  backlog.add(change("a"), { offers: ["new"], wants: [] });
  expect(names(backlog.values())).toEqual(["a", "b"]);
  expect([names(backlog.offering("old")), names(backlog.offering("new"))]).toEqual([[], ["a"]]);
  expect(names(backlog.choose(1))).toEqual(["a"]);
});

test("changes that are tied later keep their earlier ties, and are tied once", () => {
  const backlog = new Backlog();
  const [a, b] = [change("a"), change("b")];
  backlog.add(a, NO_TIES);
  backlog.add(b, { offers: [], wants: [["c", TIE.needs]] });
  backlog.add(change("c"), { offers: ["c"], wants: [] });
  backlog.add(change("d"), NO_TIES);
  for (let i = 0; i < 2; i++) backlog.tie([a, b], "moved");
  expect(backlog.offering("moved")).toEqual([a, b]);
  expect(names(backlog.choose(1))).toEqual(["a", "b", "c"]);
});
