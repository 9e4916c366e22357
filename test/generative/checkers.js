/** The oracle. It compares what the databases hold with the ledger, with each other, and with what rowferry claims. */
import { FIRM } from "./layout.js";
import { columnsOf } from "./ledger.js";
import { CHECK_LIMIT } from "./schema.js";

export class Failure extends Error {
  constructor(checker, message) {
    super(message);
    this.checker = checker;
  }
}

export function must(condition, checker, message) {
  if (!condition) throw new Failure(checker, message);
}

export const nameOf = ({ link, from, to }) => `${link.name} (${from.label} to ${to.label})`;
export const keepsDeleted = (link) => link.apply === "append" || link.capture === "watermark";
const valuesOf = (entry) => Object.values(entry.row ?? {});

/** One look at every site and at every link's history. */
export class Inspection {
  /** The links that are rightly blocked. */
  blocked = [];

  static async of(world) {
    const inspection = Object.assign(new Inspection(), { world, layout: world.layout, ledger: world.ledger });
    inspection.held = new Map();
    for (const site of world.layout.sites) inspection.held.set(site, await world.read(site));
    inspection.contested = world.ledger.contested;
    inspection.undone = world.ledger.undone;
    inspection.refused = world.layout.pairs.flatMap((pair) => inspection.#refusedOn(pair));
    const pinned = world.layout.pairs.flatMap((pair) => [
      ...inspection.#pinnedOn(pair),
      ...inspection.#strandedOn(pair),
      ...inspection.#heldDeletesOn(pair),
    ]);
    inspection.waiting = world.ledger.dependants([...inspection.refused.map(({ row }) => row.tag), ...pinned]);
    return inspection;
  }

  rows(site, table) {
    return this.held.get(site).filter((row) => !table || row.table === table.id);
  }

  /** The rows that one end has and the other refuses: by a CHECK, for a key in use outside the filter, or by the filter. */
  #refusedOn(pair) {
    const { link, from, to } = pair;
    const wanted = this.layout.wanted(pair);
    const ways = [[from, to, "parked"], ...(link.twoWay ? [[to, from, "held"]] : [])];
    return ways.flatMap(([sender, receiver, kind]) =>
      this.layout.tablesOf(link).flatMap((table) => {
        const hidden = kind === "held" && wanted ? this.rows(from, table).filter(({ site }) => site !== wanted) : [];
        const isTaken = (row) =>
          hidden.some(
            (other) =>
              other.tag !== row.tag &&
              ((row.u && other.u === row.u) || (!this.layout.mapsIds(link, table) && other.key === row.key)),
          );
        const isSent = (row) => !wanted || row.site === wanted || kind === "held";
        const isRefused = (row) =>
          (receiver.checks && row.qty >= CHECK_LIMIT) ||
          isTaken(row) ||
          (kind === "held" && (this.#isAstray(pair, row) || this.#dangles(pair, row)));
        return this.rows(sender, table)
          .filter((row) => isSent(row) && isRefused(row))
          .map((row) => ({ pair, row, sender, kind }));
      }),
    );
  }

  /** Whether a branch's row is new and outside its slice, or has been handed to nobody. */
  #isAstray(pair, row) {
    const { layout } = this;
    const [wanted, table] = [layout.wanted(pair), layout.table(row.table)];
    if (!wanted || row.site === wanted) return false;
    // An edit that revives a key which the hub has changed makes a new row there.
    const isRevived = this.contested.has(row.tag) && this.ledger.rows.get(row.tag).rekeyed;
    const isNew = !this.rows(pair.from).some(({ tag, key }) => tag === row.tag && (!isRevived || key === row.key));
    if (layout.isFollower(table)) return isNew && !row.ref;
    return isNew || !layout.takers(pair.from, table).includes(row.site);
  }

  /** A branch without the foreign key lets a row lose a parent that it has just got, and a row refer to its own old key. */
  #dangles({ from }, { tag, ref, parent }) {
    const isNew = !this.rows(from).some((row) => row.tag === tag && row.ref);
    return Boolean(ref) && !parent && (isNew || this.ledger.rows.get(tag).parents.has(tag));
  }

  /** A new row outside the slice is the branch's own if it was there before the load, or the branch is a hub too. */
  #isBranchOwn({ pair, row, sender, kind }) {
    const isHub = this.layout.pairs.some(({ link, from }) => link.twoWay && from === sender);
    return (isHub || this.ledger.early?.has(row.tag)) && kind === "held" && this.#isAstray(pair, row);
  }

  get branchOwn() {
    return this.ledger.dependants(this.refused.filter((entry) => this.#isBranchOwn(entry)).map(({ row }) => row.tag));
  }

  /** The parents that left a branch's filter while it gave them a child. Its foreign key keeps them there, parked. */
  #pinnedOn(pair) {
    const wanted = pair.link.twoWay && !pair.link.follows && this.layout.wanted(pair);
    const left = wanted
      ? this.rows(pair.from).filter(({ site, tag }) => site !== wanted && this.contested.has(tag))
      : [];
    return left.map(({ tag }) => tag).filter((tag) => this.rows(pair.to).some(({ parent }) => parent === tag));
  }

  /** Children whose parent another link carries and another site removed. The hub cannot know it will not come, so they are held. */
  #strandedOn({ link, to }) {
    const tables = link.twoWay ? this.layout.tablesOf(link) : [];
    return tables
      .filter(({ parent }) => parent && !tables.some(({ id }) => id === parent))
      .flatMap((table) => this.rows(to, table))
      .filter(({ tag, ref }) => ref && this.contested.has(tag))
      .map(({ tag }) => tag);
  }

  /** Parents that a branch without the foreign key deleted from under their children. */
  #heldDeletesOn({ link, from, to }) {
    const orphans = link.twoWay ? this.rows(to).filter(({ ref, parent }) => ref && !parent) : [];
    const wanted = orphans.flatMap(({ tag }) => [...this.ledger.rows.get(tag).parents]);
    return this.rows(from)
      .map(({ tag }) => tag)
      .filter((tag) => wanted.includes(tag) && this.ledger.rows.get(tag).removed);
  }

  async history(pair) {
    this.histories ??= new Map();
    if (!this.histories.has(pair)) {
      const names = this.layout.tables.flatMap((table) => this.layout.place(pair.from, table)?.name ?? []);
      if (pair.from.notes || pair.to.notes) names.push("note");
      const entries = [];
      for (const name of names) entries.push(...(await this.world.product.history(pair, name)));
      this.histories.set(pair, entries);
    }
    return this.histories.get(pair);
  }

  async #isKept(value) {
    for (const pair of this.layout.pairs) {
      if ((await this.history(pair)).some((entry) => valuesOf(entry).includes(value))) return true;
    }
    return this.world.keptEarlier.has(value);
  }

  /** How the two ends of a link differ, but for the rows that are `excused`. */
  difference(pair, excused = this.waiting) {
    const { link, from, to } = pair;
    const { layout, ledger } = this;
    const wanted = layout.wanted(pair);
    const arrived = (row) => !excused.has(row.tag) && !this.#isOwn(row) && this.#comesFrom(row, from);
    const owned = (row) => arrived(row) && (!wanted || row.site === wanted);
    for (const table of layout.tablesOf(link)) {
      const place = layout.place(to, table);
      if (!place) continue;
      const sent = this.rows(from, table).filter(owned);
      const unseen = link.capture === "watermark" ? ["parent", "stock", "stamp"] : [];
      const columns = [...columnsOf(place.columns), "parent", ...(layout.mapsIds(link, table) ? [] : ["id"])].filter(
        (column) => !unseen.includes(column),
      );
      // A parent that the link does not carry cannot be named at the target.
      const carried = (tag) =>
        layout.tablesOf(link).some(({ id }) => id === table.parent) || !link.without
          ? this.rows(from).some((row) => row.tag === tag && owned(row))
          : false;
      // Nor can one whose id a deleted row still has there.
      const parents = keepsDeleted(link) ? this.rows(to).filter((row) => row.table === table.parent) : [];
      const isAmbiguous = ({ ref }) => link.key && parents.filter(({ id }) => id === ref).length > 1;
      // Nor one that waits behind a refused row on another link.
      const isBlocked = this.blocked.some((other) => layout.tablesOf(other.link).some(({ id }) => id === table.parent));
      const isBehind = ({ parent }) => isBlocked && !this.rows(to).some(({ tag }) => tag === parent);
      const unnamed = sent.filter((row) => row.ref && (!carried(row.parent) || isAmbiguous(row) || isBehind(row)));
      const orphans = new Set(unnamed.map(({ tag }) => tag));
      // A server stores a GUID as a number, which has no letter case.
      const isCaseless = table.key === "guid" && layout.serverRoot;
      const shown = (row, column) => {
        if (column === "parent" && orphans.has(row.tag)) return "?";
        return column === "id" && isCaseless ? row.key : row[column];
      };
      const show = (row) => columns.map((column) => `${column}=${shown(row, column)}`).join(" ");
      const left = this.rows(to, table).filter(arrived);
      for (const row of sent) {
        const at = left.findIndex((other) => show(other) === show(row));
        if (at >= 0) {
          left.splice(at, 1);
          continue;
        }
        const near = left.find(({ tag }) => tag === row.tag);
        return `${table.id} at ${from.label} has [${show(row)}], and at ${to.label} ${near ? `[${show(near)}]` : "lacks it"}`;
      }
      const extra = left.find((row) => !keepsDeleted(link) || !ledger.rows.has(row.tag));
      if (extra) return `${table.id} at ${to.label} has [${show(extra)}], which ${from.label} lacks`;
    }
  }

  /** Whether it was entered at a one-way target, and is none of a link's business. */
  #isOwn(row) {
    const home = this.ledger.rows.get(row.tag)?.home;
    return Boolean(home) && !this.layout.writes(home);
  }

  #comesFrom(row, source) {
    const home = this.ledger.rows.get(row.tag)?.home;
    return !home || !this.layout.shared || home === this.layout.rootOf(source);
  }

  /** No row stands twice, and every child has a parent that it was given. These hold at any moment. */
  identities() {
    const { ledger, layout } = this;
    const stale = layout.links.some(keepsDeleted) || this.world.keptDeleted;
    for (const site of layout.sites) {
      for (const row of this.rows(site)) {
        const known = ledger.rows.get(row.tag);
        must(known, "invented", `${site.label} has ${row.tag} in ${row.table}, which nobody entered.`);
        if ("origin" in row) {
          const sender = layout.shared ? known.home : layout.feeding(site).from;
          const added = `${row.origin} and ${row.firm}`;
          must(added === `${sender.name} and ${FIRM}`, "added", `${row.tag} from ${sender.label} is marked ${added}.`);
        }
        const copies = this.rows(site).filter(({ tag }) => tag === row.tag).length;
        const split = known.rekeyed && (stale || this.contested.has(row.tag) || this.undone.has(row.tag));
        must(
          copies === 1 || split || (known.rekeyed && !layout.isRoot(site)),
          "doubled",
          `${row.tag} stands ${copies} times in ${row.table} at ${site.label}.`,
        );
        const given = [...known.parents].some((tag) => ledger.shareKey(tag, row.parent));
        must(
          !row.parent || given || (stale && !layout.writes(site)),
          "parent",
          `${row.tag} at ${site.label} belongs to ${row.parent}, and was given ${[...known.parents].join(" or ") || "no parent"}.`,
        );
      }
    }
  }

  /** Where no two sites disagreed, every row is as it was last written: no more, no less, and each trigger once. */
  async lastWrites() {
    const { ledger, layout } = this;
    for (const [tag, known] of ledger.rows) {
      if (this.contested.has(tag) || this.undone.has(tag) || this.world.unlinked.has(known.table)) continue;
      const holder = this.refused.find(({ row, kind }) => row.tag === tag && kind === "held")?.sender;
      if (this.waiting.has(tag) && (!holder || ledger.concurrent.has(tag))) continue;
      const site = holder ?? known.home;
      const row = this.rows(site).find((other) => other.tag === tag);
      const checker = layout.writes(site) ? "lost" : "outside";
      must(
        row || known.deleted,
        checker,
        `${tag} is gone from ${known.table} at ${site.label}, and nobody deleted it.`,
      );
      must(
        !row || !known.deleted || known.revivable,
        "revived",
        `${tag} was deleted, and is in ${known.table} at ${site.label}.`,
      );
      for (const [column, value] of Object.entries(row ? known.cells : {})) {
        if (!(column in row) || ledger.clashes.has(`${tag} ${column}`)) continue;
        if (known.resent.has(`${column}=${row[column]}`)) continue;
        if (column === "key" && !this.world.keyTravels(known.table)) continue;
        if (column === "parent" && (ledger.shareKey(value, row.parent) || this.waiting.has(tag))) continue;
        if (column === "price" ? Math.abs(row.price - value) < 0.005 : row[column] === value) continue;
        const uncarried = column === "b" && known.rekeyed && layout.links.some(({ omit }) => omit);
        if (uncarried && (value === "none" || (await this.#isKept(value)))) continue;
        const kind =
          { stock: "triggers", stamp: "triggers", parent: "parent" }[column] ?? (uncarried ? "outside" : checker);
        must(false, kind, `${column} of ${tag} at ${site.label} is ${row[column]}, and was last written as ${value}.`);
      }
    }
  }

  /** Whatever lost a conflict can be found again. */
  async losers() {
    for (const [value, { tag, column, site, table }] of this.ledger.standing) {
      if (this.undone.has(tag) || this.world.unlinked.has(table)) continue;
      const omitted = column === "b" && this.layout.links.some(({ omit }) => omit);
      if (omitted && this.ledger.rows.get(tag).left) continue;
      const places = this.waiting.has(tag) ? this.layout.sites : [this.ledger.rows.get(tag).home];
      const present = places.some((place) => this.rows(place).some((row) => row[column] === value));
      const message = `${value}, entered in ${table} at ${site.label}, is neither there nor in any history.`;
      must(present || (await this.#isKept(value)), "discarded", message);
    }
  }

  /** What is set aside is shown, and nothing is set aside without a reason. */
  async reports(pair, status) {
    const refused = this.refused.filter((entry) => entry.pair === pair);
    const attention = (status.attention ?? []).map(({ kind }) => kind);
    for (const { row, kind, sender } of refused) {
      if (this.contested.has(row.tag) || this.#isBranchOwn({ pair, row, sender, kind })) continue;
      const listed = (await this.history(pair)).some(
        (entry) => entry.kind === kind && valuesOf(entry).includes(row.tag),
      );
      must(listed, "unreported", `${row.tag} cannot leave ${sender.label}, and history does not show it as ${kind}.`);
      must(
        status[kind] > 0 && attention.includes(kind),
        "unreported",
        `${nameOf(pair)} has no attention for ${kind} rows.`,
      );
    }
    const waiting = (status.held ?? 0) + status.parked;
    // A delete that is not carried leaves its row parked.
    const isRemoved = (entry) => valuesOf(entry).some((value) => this.ledger.rows.get(value)?.removed);
    const entries = waiting > 0 && keepsDeleted(pair.link) ? await this.history(pair) : [];
    const outlived = entries.filter((entry) => entry.kind === "parked" && isRemoved(entry)).length;
    must(
      waiting <= outlived || this.waiting.size > 0,
      "set aside",
      `${nameOf(pair)} holds or parks ${waiting} acceptable rows.`,
    );
    if (status.conflicts === 0) return;

    const disputed = new Set([...this.ledger.concurrent, ...this.contested, ...this.undone]);
    for (const entry of (await this.history(pair)).filter(({ kind }) => kind === "conflict")) {
      const tag = valuesOf(entry).find((value) => this.ledger.rows.has(value));
      const message = `Only one site changed ${tag ?? entry.key} in ${entry.table}, but: ${entry.detail}`;
      must(tag ? disputed.has(tag) : disputed.size > 0, "false conflict", message);
    }
    must(
      attention.includes("conflicts") || !status.attention,
      "unreported",
      `${nameOf(pair)} has no attention for conflicts.`,
    );
  }

  /** Tables that no link carries: notes keep their row, a receiver's own trigger runs, and receipts come once. */
  async outside() {
    const { world, ledger, layout } = this;
    for (const { site, tag, parent } of world.notes) {
      const known = ledger.rows.get(parent);
      if (known.left || this.contested.has(parent) || this.undone.has(parent)) continue;
      const note = (await world.select(site, "note")).find((row) => row.get("tag") === tag);
      must(
        note || (await this.#isKept(tag)),
        "outside",
        `The note ${tag} on ${parent} is gone from ${site.label}, with no copy.`,
      );
      const owner = note && this.rows(site, layout.tables[0]).find(({ id }) => id === note.get("ref"))?.tag;
      must(!note || ledger.shareKey(parent, owner), "outside", `The note ${tag} on ${parent} is now on ${owner}.`);
    }
    for (const { link, from, to } of layout.pairs) {
      if (to.audit && layout.tablesOf(link).includes(layout.tables[0])) {
        const seen = (await world.select(to, "arrival")).map((row) => row.get("tag"));
        const arrived = this.rows(to, layout.tables[0]).filter(({ site }) => site !== "own");
        const off = link.triggers;
        // A row that takes over another's key arrives as an update.
        const reused =
          [...ledger.rows.values()].some(({ removed }) => removed) || this.contested.size + this.undone.size > 0;
        const wrong = arrived.find(({ tag }) => (off ? seen.includes(tag) : !seen.includes(tag) && !reused));
        must(!wrong, "triggers", `The trigger audit at ${to.label} ${off ? "ran" : "did not run"} for ${wrong?.tag}.`);
      }
      if (link.receipt && !world.startedOver) {
        const receipts = (await world.select(from, "receipt")).map((row) => [...row.values()].join(" "));
        must(new Set(receipts).size === receipts.length, "receipt", `A receipt came twice: ${receipts.join(", ")}.`);
      }
    }
  }

  /** With `history`, the target knows every value that was entered at the source since `setup`. */
  async audit(pair) {
    const { link, from, to } = pair;
    if (!link.history || this.world.startedOver) return;
    const recorded = (await this.history(pair)).map((entry) => entry.new);
    for (const { value, site, table, column } of this.ledger.entered.slice(this.world.enteredBeforeSetup)) {
      const carried = this.layout.tablesOf(link).find(({ id }) => id === table);
      if (site !== from || !carried || column === "extra" || !this.layout.place(to, carried).columns[column]) continue;
      must(recorded.includes(value), "history", `${nameOf(pair)} has no history of ${value}.`);
    }
  }
}
