/** One transaction of an application: it reads rows, writes unique values, and makes the ledger's entries. */
import { childOf, columnsByField, HUB, SITES, TABLES } from "./schema.js";

const CANDIDATES = 8;
/** With `"keep"`, each site numbers its rows in a range of this size. */
const ID_RANGE = 100_000_000;

const literal = (value) => (typeof value === "string" ? `'${value}'` : String(value));
const equalities = (values) => Object.entries(values).map(([column, value]) => `${column} = ${literal(value)}`);
const matching = (values) => equalities(values).join(" AND ");
const keyOf = (table, row) => Object.fromEntries(TABLES[table].key.map((column) => [column, row[column]]));

/** The values by which a row of this table refers to its parent. */
function referenceTo(table, parent) {
  const { columns, table: parentTable } = TABLES[table].parent;
  return Object.fromEntries(columns.map((column, i) => [column, parent[TABLES[parentTable].key[i]]]));
}

export class Transaction {
  entries = [];

  constructor({ site, database, ledger, plan, random }) {
    Object.assign(this, { site, database, ledger, plan, random, store: SITES.indexOf(site) });
  }

  newValue(prefix = "v") {
    return `${prefix}-${this.site}-${this.ledger.nextNumber()}`;
  }

  fieldsOf(row) {
    return columnsByField(Object.keys(row), this.ledger.dropped);
  }

  /** One of the site's rows, often one that some site has just written. */
  async pick(table) {
    const { all, recent } = this.ledger.tagsOf(table);
    const tags = recent.length > 0 && this.random.chance(0.4) ? recent : all;
    const some = Array.from({ length: CANDIDATES }, () => `'${this.random.pick(tags)}'`);
    return this.random.pick(await this.database.query(`SELECT * FROM ${table} WHERE tag IN (${some})`));
  }

  /** `place` is a store or the parent's row, if the table has either. */
  async insert(table, place, given = {}) {
    const tag = this.newValue(table);
    const { counter, parent } = TABLES[table];
    const wrote = { name: this.newValue(), note: given.note ?? this.newValue(), moved: this.newValue() };
    const added = counter && 100;
    const values = {
      ...this.#newKey(table, tag),
      ...(parent ? referenceTo(table, place) : place !== undefined && { store: place }),
      ...(counter && { [counter]: added }),
      ...given,
      ...wrote,
      tag,
      changed: this.ledger.nextNumber(),
    };
    await this.database.query(
      `INSERT INTO ${table} (${Object.keys(values)}) VALUES (${Object.values(values).map(literal)})`,
    );
    const [row] = await this.database.query(`SELECT * FROM ${table} WHERE tag = '${tag}'`);
    this.#record("insert", table, row, { wrote, added, place: this.#placeName(place) });
    return row;
  }

  #newKey(table, tag) {
    const number = this.ledger.nextNumber();
    if (table === "member") return { mail: `${tag}@example.test` };
    if (table === "report") return { serial: number };
    if (table === "remark") return { n: number };
    if (this.plan.ids === "keep") return { id: this.store * ID_RANGE + number };
    return this.plan.ids === "temporary" && this.site !== HUB ? { id: -number } : {};
  }

  /** `wrote` has unique values by field, and `others` any values by column. */
  async update(table, row, wrote, others = {}, details = {}) {
    const columns = this.fieldsOf(row);
    const fields = Object.keys(wrote);
    const values = {
      ...Object.fromEntries(fields.map((field) => [columns[field], wrote[field]])),
      ...others,
      ...(this.plan.policy === "newest" && { changed: this.ledger.nextNumber() }),
    };
    await this.database.query(`UPDATE ${table} SET ${equalities(values)} WHERE ${matching(keyOf(table, row))}`);
    const saw = Object.fromEntries(fields.map((field) => [field, row[columns[field]]]));
    this.#record("update", table, { ...row, ...others }, { saw, wrote, ...details });
  }

  add(table, row, added) {
    const { counter } = TABLES[table];
    return this.update(table, row, {}, { [counter]: row[counter] + added }, { added });
  }

  async move(table, row, place) {
    const others = TABLES[table].parent ? referenceTo(table, place) : { store: place };
    await this.update(table, row, { moved: this.newValue() }, others, { place: this.#placeName(place) });
    if (table !== "report") return;
    // The cascade has changed their keys.
    for (const remark of await this.children(table, { ...row, ...others })) this.#record("update", "remark", remark);
  }

  async children(table, row) {
    const child = childOf(table);
    return child ? this.database.query(`SELECT * FROM ${child} WHERE ${matching(referenceTo(child, row))}`) : [];
  }

  /** Deletes a row and its descendants. */
  async delete(table, row, ancestors = []) {
    for (const child of await this.children(table, row))
      await this.delete(childOf(table), child, [...ancestors, row.tag]);
    const isCascaded = ancestors.length > 0 && (this.plan.cascades || table === "remark");
    if (!isCascaded) await this.database.query(`DELETE FROM ${table} WHERE ${matching(keyOf(table, row))}`);
    const saw = Object.fromEntries(Object.entries(this.fieldsOf(row)).map(([field, column]) => [field, row[column]]));
    this.#record("delete", table, row, { saw, ancestors });
  }

  #placeName(place) {
    return place?.tag ?? place?.toString();
  }

  #record(op, table, row, details) {
    const key = Object.values(keyOf(table, row)).join();
    this.entries.push({ op, site: this.site, table, tag: row.tag, key, saw: {}, wrote: {}, ...details });
  }
}
