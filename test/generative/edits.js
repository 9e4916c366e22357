/** The application's statements. Each picks its rows from what the site holds, and gives nothing if it cannot apply. */
import { isGenerated } from "./layout.js";
import { CHECK_LIMIT, literal, quote, usesRanges } from "./schema.js";

export const pick = (rows, index) => rows[index % rows.length];

/** Enough rows for whatever is stored about each to stand out from what is stored once. */
export const CROWD = 16;

/** The table and row that a step is about. Without a `tag` but with `again`, that is the `last` row picked, or one of its children. */
export function aimOf(step, layout, rows, last) {
  const among = (table, candidates = rows) => candidates.filter((row) => row.table === table.id);
  const previous = rows.find(({ tag }) => tag === (step.again ? last : step.tag));
  if (!previous) {
    const table = layout.table(step.table) ?? layout.tables[0];
    return { table, row: pick(among(table), step.row) };
  }
  const [child] = layout.childrenOf(layout.table(previous.table));
  if (step.again !== "child" || !child) return { table: layout.table(previous.table), row: previous };
  const children = rows.filter(({ parent }) => parent === last);
  return { table: child, row: pick(among(child, children), step.row), under: previous };
}

/** `rows` are all that the site holds. */
export function statementsFor(step, layout, site, rows, aim) {
  const { table, row } = aim;
  if (!layout.has(site, table) || (!row && step.kind !== "insert" && step.kind !== "crowd")) return undefined;
  const own = rows.filter((other) => other.table === table.id);
  return new Edit({ step, layout, site, place: layout.place(site, table), rows, own, ...aim })[step.kind]();
}

export const whereRow = (row) => `id = ${literal(row.id)}${row.part ? ` AND part = ${row.part}` : ""}`;

class Edit {
  constructor(context) {
    Object.assign(this, context);
  }

  #assignments(values) {
    const { columns } = this.place;
    return Object.entries(values).flatMap(([role, value]) =>
      columns[role] && value !== undefined ? [[quote(columns[role]), literal(value)]] : [],
    );
  }

  #set(values, row = this.row) {
    const list = this.#assignments({ ...values, rev: this.step.n }).map((pair) => pair.join(" = "));
    return `UPDATE ${quote(this.place.name)} SET ${list.join(", ")} WHERE ${whereRow(row)}`;
  }

  /** A variant takes its key and unique value from a few, so that sites collide and deleted ones are used again. */
  get #collides() {
    return this.step.variant && (!this.layout.shared || this.layout.consolidates) && this.layout.writes(this.site);
  }

  #newKey() {
    const { step, table, site, layout } = this;
    const number = this.#collides && step.row % 2 === 0 && table.key !== "sited" ? 900 + (step.other % 2) : step.n;
    if (table.key === "integer") return number;
    if (table.key === "guid") {
      const guid = `ABCDEF00-0000-4000-8000-${String(number).padStart(12, "0")}`;
      const respelt = layout.serverRoot && !site.server && layout.writes(site) && step.other > 3;
      return respelt ? guid.toLowerCase() : guid;
    }
    if (!isGenerated(table)) return `k${number}`;
    if (layout.feeding(site)?.link.ids === "temporary") return -step.n;
    return !site.server && (usesRanges(layout, site) || !layout.writes(site)) ? site.range + step.n : undefined;
  }

  /** The values of `site` that the application would give a new row here. */
  #owners() {
    const { layout, site } = this;
    if (!layout.writes(site)) return ["own"];
    const filters = layout.pairs.filter(({ link }) => link.where);
    const above = (here) => (here ? [here, ...above(layout.feeding(here)?.from)] : []);
    const filter = filters.find(({ to }) => above(site).includes(to));
    if (filter) return [layout.wanted(filter)];
    const wanted = filters.filter(({ from }) => from === site).map((pair) => layout.wanted(pair));
    return [...wanted, ...wanted, "none"];
  }

  #secondPart = (row) => (row && this.layout.table(row.table).key === "sited" ? row.site : row?.part);

  #parent(owner) {
    const parents = this.rows.filter((row) => row.table === this.table.parent && (!owner || row.site === owner));
    // The last row is the newest, which is often one that has not been sent yet.
    return pick(
      parents.toSorted((a, b) => b.rev - a.rev),
      Math.max(0, this.step.other - 2),
    );
  }

  insert(more = {}) {
    const { step, table, site, layout } = this;
    const parent = this.under ?? (step.row < 5 ? this.#parent() : undefined);
    const values = {
      id: this.#newKey(),
      part: 1,
      tag: `r${step.n}`,
      site: parent?.site ?? pick(this.#owners(), step.row),
      a: `v${step.n}a`,
      b: table.defaults && step.other === 0 ? undefined : `v${step.n}b`,
      u: this.#collides && step.row % 2 === 1 ? `u${step.other % 2}` : `u${step.n}x`,
      price: !site.server && layout.writes(site) && step.other % 2 ? 0.1 + 0.2 : 1.25,
      spare: step.other % 2 ? `v${step.n}s` : undefined,
      ...{ qty: 1 + (step.row % 2), rev: step.n, stamp: 0, stock: 90, total: 0, hits: 10 },
      ...{ ref: parent?.id, ref_part: this.#secondPart(parent), ...more },
    };
    const pairs = this.#assignments(values);
    const list = (i) => pairs.map((pair) => pair[i]).join(", ");
    return `INSERT INTO ${quote(this.place.name)} (${list(0)}) VALUES (${list(1)})`;
  }

  /** One transaction, which takes as many numbers as it has rows. */
  crowd() {
    const steps = Array.from({ length: CROWD }, (_, i) => ({ ...this.step, n: this.step.n - i, variant: false }));
    return steps.map((step) => new Edit({ ...this, step }).insert({ a: `v${step.n}crowd` })).join("; ");
  }

  disperse() {
    return `DELETE FROM ${quote(this.place.name)} WHERE ${quote(this.place.columns.a)} LIKE '%crowd'`;
  }

  /** Picks a row for the steps that follow. */
  look() {}

  update() {
    const roles = ["a", "b", "spare", "fresh", "extra"].filter((role) => this.place.columns[role]);
    const column = roles.includes(this.step.column) ? this.step.column : pick(roles, this.step.other);
    return this.#set({ [column]: `v${this.step.n}` });
  }

  /** Changes what a total adds up. */
  amend() {
    return this.#set({ qty: 3 + (this.step.n % 50) });
  }

  /** Often by the same amount as another site. */
  count() {
    const amount = this.step.variant ? -this.step.n : 5;
    const { name, columns } = this.place;
    return (
      columns.hits &&
      `UPDATE ${quote(name)} SET hits = hits + ${amount}, rev = ${this.step.n} WHERE ${whereRow(this.row)}`
    );
  }

  delete(row = this.row) {
    return `DELETE FROM ${quote(this.place.name)} WHERE ${whereRow(row)}`;
  }

  /** A row and its descendants in one transaction, as an application without cascades deletes them. */
  deleteFamily() {
    const family = new Set([this.row]);
    for (const { tag } of family) for (const row of this.rows) if (row.parent === tag) family.add(row);
    const nameOf = (row) => quote(this.layout.place(this.site, this.layout.table(row.table)).name);
    const deletes = [...family].map((row) => `DELETE FROM ${nameOf(row)} WHERE ${whereRow(row)}`);
    return deletes.reverse().join("; ");
  }

  /** Without AUTOINCREMENT, the new row gets the id of the highest one. */
  replace() {
    const highest = this.own.toSorted((a, b) => b.id - a.id)[0];
    this.rows = this.rows.filter((row) => row !== highest);
    return [this.delete(highest), this.insert()];
  }

  rekey() {
    return isGenerated(this.table) ? undefined : this.#set({ id: this.#newKey() });
  }

  reparent() {
    if (!this.table.parent) return undefined;
    const parent = this.step.variant ? undefined : this.#parent(this.layout.follows ? undefined : this.row.site);
    return this.#set({ ref: parent?.id ?? null, ref_part: this.#secondPart(parent) ?? null });
  }

  swap() {
    const other = pick(this.own, this.step.other);
    if (!this.table.unique || other === this.row) return undefined;
    return [this.#set({ u: `u${this.step.n}x` }), this.#set({ u: this.row.u }, other), this.#set({ u: other.u })];
  }

  /**
   * Into or out of a filter; at a branch, a handover. Without `follows`, a row leaves its family behind only where no
   * foreign key of the user's forbids that.
   */
  move() {
    const { layout, row, site, table } = this;
    const above = layout.feeding(site);
    if (!(above ? above.link.where : layout.links.some(({ where }) => where)) || layout.isFollower(table))
      return undefined;
    if (layout.away.size > 0) return undefined;
    const alone = !row.ref && !this.rows.some(({ parent }) => parent === row.tag);
    const free = layout.pairs.every(({ link, to }) => !to.premade && !link.twoWay && link.ids !== "mapped");
    const owners = above
      ? [...layout.takers(above.from, table).reverse(), ...(this.step.variant ? ["none"] : [])]
      : this.#owners();
    const owner = pick(
      owners.filter((name) => name !== row.site),
      this.step.other,
    );
    return (alone || free || layout.follows) && owner ? this.#set({ site: owner }) : undefined;
  }

  /** A value that some other site's CHECK refuses. */
  refusable() {
    const qty = CHECK_LIMIT + this.step.n;
    return this.step.variant ? this.#set({ qty }) : this.insert({ qty });
  }

  correct() {
    return this.own.filter(({ qty }) => qty >= CHECK_LIMIT).map((row) => this.#set({ qty: 2 }, row));
  }

  note() {
    const { row, step } = this;
    if (!this.site.notes || this.table !== this.layout.tables[0]) return undefined;
    return `INSERT INTO note VALUES ('n${step.n}', ${literal(row.id)}, ${literal(this.#secondPart(row))})`;
  }
}
