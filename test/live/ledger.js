/** What the applications have committed. */

/** How many of a table's latest rows all sites favour, so that their writes meet. */
const RECENT = 40;

/**
 * @typedef {object} Entry One row's part in a committed transaction.
 * @property {"insert" | "update" | "delete"} op
 * @property {string} site
 * @property {number} at Just before the commit.
 * @property {string} table
 * @property {string} tag
 * @property {string} [key] As the site had it afterwards.
 * @property {Record<string, string | null>} saw By field, the values that it overwrote or deleted.
 * @property {Record<string, string>} wrote By field. No value is ever written twice.
 * @property {string} [place] Where it put the row: a store, or the parent's tag. It then wrote `moved` too.
 * @property {number} [added] To the table's counter.
 * @property {string[]} [ancestors] Those deleted with it, the parent last.
 * @property {true} [imported] It is part of a backlog, and no application picks it.
 */

export class Ledger {
  /** @type {Entry[]} */
  entries = [];
  /** The writes that a database refused, or kept waiting too long. */
  failures = [];
  /** The fields that the hub has added and not dropped, each with its table and present name. */
  extras = [];
  dropped = new Set();
  transactions = 0;
  #numbers = 0;
  #tags = new Map();

  /** Each is higher than the last, and is given once. */
  nextNumber() {
    return ++this.#numbers;
  }

  commit(entries) {
    this.transactions++;
    for (const entry of entries) {
      this.entries.push(entry);
      if (entry.imported) continue;
      const { all, recent } = this.tagsOf(entry.table);
      if (entry.op === "insert") all.push(entry.tag);
      if (!recent.includes(entry.tag) && recent.push(entry.tag) > RECENT) recent.shift();
    }
  }

  /** Deleted rows stay listed, so that one that returns is met. */
  tagsOf(table) {
    if (!this.#tags.has(table)) this.#tags.set(table, { all: [], recent: [] });
    return this.#tags.get(table);
  }
}
