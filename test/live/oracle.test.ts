/** Shows that each of the live test's checks can fail, and that each excuse covers only its own row. */
import { describe, expect, test } from "vitest";
import { judge } from "./oracle.js";

const SITES = ["hub", "north", "south", "west"];
const LATER = new Date(2_000).toISOString();

/** A sound ending, in which north has a customer with a sale of two lines, and a report. Each test spoils it. */
class Ending {
  entries = [];
  dropped = new Set();
  failures = [];
  listed = [];
  events = [];
  mapped = false;
  unsettled = undefined;
  rows = Object.fromEntries(SITES.map((site) => [site, []]));
  journals = Object.fromEntries(
    SITES.map((site) => [site, { words: new Set(), sent: new Set(), given: new Map(), named: new Set() }]),
  );

  constructor() {
    this.insert("customer-1", "1", { count: 100 });
    this.insert("sale-1", "customer-1", { total: 35 });
    this.insert("line-1", "sale-1", { amount: 10 });
    this.insert("line-2", "sale-1", { amount: 25 });
    this.insert("report-1", "1");
  }

  commit(op, site, tag, details) {
    this.entries.push({ op, site, at: 1_000, table: tag.split("-")[0], tag, key: "7", saw: {}, wrote: {}, ...details });
  }

  insert(tag, place, numbers = {}, sites = ["hub", "north"]) {
    const values = { note: `note of ${tag}`, moved: `place of ${tag}` };
    this.commit("insert", sites[0], tag, { wrote: { ...values }, place, added: numbers.count });
    for (const site of sites) this.rows[site].push({ tag, place, values: { ...values }, ...numbers });
  }

  edit(site, tag, note, saw = `note of ${tag}`) {
    this.commit("update", site, tag, { saw: { note: saw }, wrote: { note } });
  }

  delete(site, tag, ancestors = []) {
    this.commit("delete", site, tag, { saw: { note: `note of ${tag}`, moved: `place of ${tag}` }, ancestors });
  }

  /** Changes what sites end with, or with null removes the row. */
  set(tag, changes, sites = SITES) {
    const { note, ...others } = changes ?? {};
    for (const site of sites) {
      const changed = (row) => (changes ? { ...row, ...others, values: { ...row.values, ...(note && { note }) } } : []);
      this.rows[site] = this.rows[site].flatMap((row) => (row.tag === tag ? changed(row) : row));
    }
  }

  conflict(tag, loser, details = {}) {
    const versions = { base: { tag }, winner: { tag }, loser: loser && { tag, ...loser } };
    this.listed.push({ kind: "conflict", link: "shops.hub.north", site: "north", at: LATER, ...versions, ...details });
  }

  hold(tag) {
    this.listed.push({ kind: "held", site: "north", loser: { tag } });
  }

  get faults() {
    return [...new Set(judge(this).map(({ check, tag }) => (tag ? `${check} ${tag}` : check)))];
  }
}

test("a sound ending has no fault", () => {
  expect(new Ending().faults).toEqual([]);
});

describe("a write", () => {
  test("is lost unless whoever replaced it had seen it", () => {
    const [blind, seeing] = [new Ending(), new Ending()];
    for (const ending of [blind, seeing]) {
      ending.edit("north", "line-1", "first");
      ending.edit("hub", "line-1", "second", ending === seeing ? "first" : undefined);
      ending.set("line-1", { note: "second" });
    }
    expect([blind.faults, seeing.faults]).toEqual([["lost line-1"], []]);
  });

  test("is excused only by a loser that has it in a column that lost", () => {
    const ending = new Ending();
    ending.edit("north", "line-1", "mine");
    ending.conflict("line-2", { note: "mine" });
    ending.conflict("line-1", { note: "another" });
    ending.conflict("line-1", { note: "mine" }, { columns: ["name"] });
    expect(ending.faults).toEqual(["lost line-1"]);
    ending.conflict("line-1", { note: "mine" }, { columns: ["note"] });
    expect(ending.faults).toEqual([]);
  });

  test("is lost with a row that was deleted by someone who had not seen it", () => {
    const ending = new Ending();
    ending.edit("north", "report-1", "mine");
    ending.delete("hub", "report-1");
    ending.set("report-1", null);
    expect(ending.faults).toEqual(["lost report-1"]);
  });

  test("may go with its own column, but not into another", () => {
    const ending = new Ending();
    ending.commit("update", "north", "report-1", { wrote: { extra1: "fax" } });
    ending.dropped.add("extra1");
    expect(ending.faults).toEqual([]);
    ending.commit("update", "hub", "report-1", { saw: { extra2: "fax" } });
    expect(ending.faults).toEqual(["misplaced report-1"]);
  });

  test("may not end in another row", () => {
    const ending = new Ending();
    ending.set("line-1", { note: "note of line-2" });
    expect(ending.faults).toEqual(["lost line-1", "misplaced line-1"]);
  });

  test("that the database refused is a fault", () => {
    const ending = new Ending();
    ending.failures.push({ site: "north", at: 0, message: "database is locked" });
    expect(ending.faults).toEqual(["application"]);
  });
});

describe("a deleted row", () => {
  test("may be back only if that very delete lost", () => {
    const ending = new Ending();
    ending.delete("north", "line-1");
    ending.conflict("line-2", null);
    ending.conflict("sale-1", null);
    ending.conflict("line-1", {});
    ending.conflict("line-1", null, { site: "south" });
    ending.conflict("line-1", null, { at: new Date(0).toISOString() });
    expect(ending.faults).toEqual(["returned line-1"]);
    ending.conflict("line-1", null);
    expect(ending.faults).toEqual([]);
  });

  test("that came back is found even if it was deleted again", () => {
    const ending = new Ending();
    ending.delete("north", "report-1");
    ending.set("report-1", null);
    ending.delete("hub", "report-1");
    expect(ending.faults).toEqual([]);
    ending.delete("north", "report-1");
    expect(ending.faults).toEqual(["returned report-1"]);
  });

  test("stays with a parent whose delete lost, unless it had never travelled on that link", () => {
    const ending = new Ending();
    for (const line of ["line-1", "line-2"]) ending.delete("north", line, ["sale-1"]);
    ending.delete("north", "sale-1");
    ending.conflict("sale-1", null);
    expect(ending.faults).toEqual([]);
    ending.set("line-1", null);
    ending.set("sale-1", { total: 25 });
    ending.journals.south.sent.add("place of line-1");
    expect(ending.faults).toEqual([]);
    ending.journals.north.sent.add("place of line-1");
    expect(ending.faults).toEqual(["family line-1"]);
    ending.delete("hub", "line-1");
    expect(ending.faults).toEqual([]);
  });
});

describe("a moved row", () => {
  const moved = () => {
    const ending = new Ending();
    ending.commit("update", "hub", "report-1", {
      saw: { moved: "place of report-1" },
      wrote: { moved: "away" },
      place: "0",
    });
    return Object.assign(ending, { away: { note: "note of report-1", moved: "away" } });
  };

  test("is where its last move put it", () => {
    const ending = moved();
    for (const site of ["hub", "north"]) ending.rows[site].at(-1).values = ending.away;
    expect(ending.faults).toEqual(["moved report-1"]);
  });

  test("may be in an earlier place only if an edit brought it back there", () => {
    const ending = moved();
    for (const site of ["hub", "north"]) ending.rows[site].at(-1).values = ending.away;
    ending.conflict("report-1", null, { site: "hub", winner: { tag: "report-1", moved: "away" } });
    expect(ending.faults).toEqual(["moved report-1"]);
    ending.conflict("report-1", null, { site: "hub", winner: { tag: "report-1", moved: "place of report-1" } });
    expect(ending.faults).toEqual([]);
  });

  test("may be where a branch last sent it only if that branch's delete lost, and its move back with it", () => {
    const ending = new Ending();
    const move = (site, saw, moved, place) =>
      ending.commit("update", site, "report-1", { saw: { moved: saw }, wrote: { moved }, place });
    move("north", "place of report-1", "sent", "0");
    move("north", "sent", "unsent", "1");
    move("hub", "place of report-1", "stays", "1");
    ending.rows.north.pop();
    Object.assign(ending.rows.hub.at(-1), { place: "0", values: { note: "note of report-1", moved: "stays" } });
    const isAstray = () => ending.faults.includes("moved report-1");
    ending.conflict("report-1", null, { base: { tag: "report-1", moved: "unsent" } });
    ending.conflict("report-1", null, { site: "south", base: { tag: "report-1", moved: "sent" } });
    expect(isAstray()).toBe(true);
    ending.conflict("report-1", null, { base: { tag: "report-1", moved: "sent" } });
    expect(isAstray()).toBe(false);
    move("hub", "sent", "back", "1");
    expect(isAstray()).toBe(true);
  });

  test("is under both its keys only if an edit won against the old key's delete", () => {
    const ending = moved();
    ending.rows.hub.push({ tag: "report-1", place: "0", values: ending.away });
    expect(ending.faults).toEqual(["doubled report-1"]);
    ending.conflict("report-1", null, { site: "hub" });
    expect(ending.faults).toEqual([]);
  });

  test("is not under both if the new key lost, though the branch wrote the row again", () => {
    const ending = moved();
    ending.rows.hub.push({ tag: "report-1", place: "0", values: ending.away });
    ending.conflict("report-1", ending.away, { base: null });
    expect(ending.faults).toEqual(["doubled report-1"]);
    ending.edit("north", "report-1", "again");
    ending.set("report-1", { note: "again" });
    expect(ending.faults).toEqual(["doubled report-1"]);
  });
});

test("a counter has every change, whatever lost in its other columns", () => {
  const ending = new Ending();
  ending.commit("update", "north", "customer-1", { added: 5 });
  ending.conflict("customer-1", {}, { columns: ["note"] });
  expect(ending.faults).toEqual(["counter customer-1"]);
  ending.set("customer-1", { count: 105 });
  expect(ending.faults).toEqual([]);
});

test("a total is the sum of its lines, though all sites agree", () => {
  const ending = new Ending();
  ending.set("sale-1", { total: 25 });
  expect(ending.faults).toEqual(["total sale-1"]);
});

describe("a branch", () => {
  test.each([
    ["lacks a row", (ending) => ending.set("report-1", null, ["north"])],
    ["has another's row", (ending) => ending.rows.south.push(ending.rows.hub.at(-1))],
    ["has a row that differs", (ending) => ending.set("report-1", { changed: 9 }, ["north"])],
  ])("that %s is found", (_, spoil) => {
    const ending = new Ending();
    spoil(ending);
    expect(ending.faults).toEqual(["slice report-1"]);
  });

  test("may hold a refused row, which excuses no other", () => {
    const ending = new Ending();
    ending.edit("north", "customer-1", "refused-1");
    ending.set("customer-1", { note: "refused-1" }, ["north"]);
    expect(ending.faults).toEqual(["lost customer-1", "slice customer-1"]);
    ending.hold("customer-1");
    expect(ending.faults).toEqual([]);
    ending.set("sale-1", { changed: 9 }, ["north"]);
    expect(ending.faults).toEqual(["slice sale-1"]);
  });

  test("may hold a row outside its slice only if the hub never had it, or has deleted it", () => {
    const ending = new Ending();
    ending.insert("member-1", "2", {}, ["north"]);
    ending.hold("member-1");
    expect(ending.faults).toEqual([]);
    ending.journals.north.sent.add("member-1");
    expect(ending.faults).toEqual(["held member-1"]);
    ending.delete("hub", "member-1");
    expect(ending.faults).toEqual([]);
  });

  test("learns nothing of a row that was never its own", () => {
    const ending = new Ending();
    ending.journals.north.words.add("note of line-1");
    expect(ending.faults).toEqual([]);
    ending.journals.south.words.add("note of line-1");
    expect(ending.faults).toEqual(["leak line-1"]);
  });

  test("is told of no key that it was not given, or about to be given", () => {
    const ending = new Ending();
    ending.journals.north.named.add("customer 7");
    expect(ending.faults).toEqual([]);
    ending.journals.south.named.add("customer 7");
    expect(ending.faults).toEqual(["leak"]);
  });

  test("is not told the key that its row has in another store", () => {
    const ending = new Ending();
    ending.commit("update", "hub", "report-1", { key: "2,7" });
    ending.journals.north.named.add("report 2,7");
    expect(ending.faults).toEqual(["leak"]);
  });
});

test.each([
  ["blocks", { events: [{ type: "blocked", problem: { cause: "A row is refused." } }] }],
  ["exits", { events: [{ type: "exited", code: 1 }] }],
  ["never comes to rest", { unsettled: "Rows go on changing." }],
])("a run that %s is a fault", (_, trouble) => {
  expect(Object.assign(new Ending(), trouble).faults).toEqual(["running"]);
});
