/** The INSERT, UPDATE and DELETE statements that apply staged rows. */
import type { Projection } from "../model/database.ts";
import { isOwnName, SEEN } from "../model/own-tables.ts";
import type { Column } from "../model/schema.ts";
import { type Dialect, type Pair, type Stage, staged } from "./dialect.ts";
import { addedPairs } from "./filters.ts";
import { allOf, hintsFor, joined, type KeyFacts, keyDigest, matches, notSeen, stored } from "./queries.ts";

/** The set-based statements that write one stage of rows through one projection. */
export class Writes {
  readonly #dialect: Dialect;
  readonly #projection: Projection;
  readonly #stage: Stage;
  readonly #layout: readonly Column[];
  readonly #facts: KeyFacts;
  readonly #match: string;
  readonly #hints: string;
  readonly #written: Pair[];
  /** A row that matches has its owner's value already, so only an insert writes that. */
  readonly #inserted: Pair[];
  readonly #stamps: Pair[];

  /** `layout` is what was staged; the key's columns are the first of their name in it, the projection's the last. */
  constructor(dialect: Dialect, projection: Projection, layout: readonly Column[], stage: Stage, facts: KeyFacts = {}) {
    const names = layout.map(({ name }) => name);
    this.#dialect = dialect;
    this.#projection = projection;
    this.#stage = stage;
    this.#layout = layout;
    this.#facts = facts;
    this.#hints = hintsFor(dialect, projection, facts);
    this.#match = matches(
      dialect,
      projection,
      projection.key.map(({ name }) => names.indexOf(name)),
      facts,
    );
    const given = projection.columns
      .filter((column) => !column.generated)
      .map((column) => ({
        column,
        stored: stored(dialect, column).sql,
        incoming: staged(names.lastIndexOf(column.name)),
      }));
    const added = addedPairs(dialect, projection);
    this.#written = [...given, ...added.filter(({ owner, stamp }) => !owner && !stamp)];
    this.#stamps = added.filter(({ stamp }) => stamp);
    this.#inserted = [...given, ...added];
  }

  /** The same rows, matched on some of the key's columns. */
  matchingOn(key: readonly Column[]): Writes {
    const facts = key[0] === this.#projection.key[0] ? this.#facts : { nulls: this.#facts.nulls };
    return new Writes(this.#dialect, { ...this.#projection, key }, this.#layout, this.#stage, facts);
  }

  insertAll(): string {
    return this.#insert("");
  }

  insertMissing(): string {
    return this.#insert(` WHERE ${this.#absent()}`);
  }

  updateAll(): string[] {
    return this.#update(this.#written);
  }

  /**
   * Equal keys may differ, as 'a' and 'A' do, except in rowferry's own tables. Keys get an UPDATE of their own, since
   * setting one checks foreign keys.
   */
  updateDiffering(): string[] {
    const updatable = this.#written.filter(({ column }) => this.#dialect.updatable(column));
    const isOwn = isOwnName(this.#projection.table.name);
    const spelt = ({ column }: Pair): boolean =>
      !isOwn && ["text", "binary", "datetimeoffset", "any"].includes(column.type.kind);
    return [
      ...this.#update(
        updatable.filter((pair) => !this.#isKey(pair)),
        this.#stamps,
      ),
      ...this.#update(updatable.filter((pair) => this.#isKey(pair) && spelt(pair))),
    ];
  }

  delete(): string {
    return this.#dialect.delete(this.#projection.table, this.#stage.from, this.#match, this.#hints);
  }

  markSeen(): string {
    const dialect = this.#dialect;
    return `INSERT INTO ${dialect.table(SEEN.name)} (scan, digest)
      SELECT DISTINCT @rowferry_scan, ${keyDigest(dialect, this.#projection)}
      FROM ${joined(dialect, this.#projection, this.#stage)} WHERE ${this.#match} AND ${notSeen(dialect, this.#projection)}`;
  }

  /** A FROM clause for all the staged rows. Here and below, that is all that follows the word FROM. */
  all(): string {
    return this.#stage.from;
  }

  /** A FROM clause for the staged rows that the projection lacks. */
  missing(): string {
    return `${this.#stage.from} WHERE ${this.#absent()}`;
  }

  /** A FROM clause for the staged rows that the table has outside the projection's `where`. */
  outside(): string {
    const unfiltered = { ...this.#projection, where: undefined };
    return `${this.missing()} AND NOT ${new Writes(this.#dialect, unfiltered, this.#layout, this.#stage, this.#facts).#absent()}`;
  }

  /** A FROM clause for the staged rows that the projection has. */
  present(): string {
    return `${joined(this.#dialect, this.#projection, this.#stage, this.#hints)} WHERE ${this.#match}`;
  }

  /** A FROM clause for rows that an UPDATE would change outside the `ignored` columns; undefined if it sets no other. */
  differing(ignored: readonly string[]): string | undefined {
    const pairs = this.#written.filter(
      ({ column }) => this.#dialect.updatable(column) && !ignored.includes(column.name),
    );
    return pairs.length > 0 ? `${this.present()} AND ${this.#dialect.differs(pairs)}` : undefined;
  }

  /** A FROM clause for rows that differ in a column that no UPDATE can change; undefined if there is no such column. */
  stuck(): string | undefined {
    const fixed = this.#written.filter((pair) => !this.#isKey(pair) && !this.#dialect.updatable(pair.column));
    if (fixed.length === 0) return undefined;
    return `${this.present()} AND ${this.#dialect.differs(fixed)}`;
  }

  #isKey({ column }: Pair): boolean {
    return this.#projection.key.some(({ name }) => name === column.name);
  }

  #absent(): string {
    return `NOT EXISTS (SELECT 1 FROM ${this.#dialect.table(this.#projection.table.name)} AS t${this.#hints} WHERE ${this.#match})`;
  }

  #value({ column, incoming }: Pair): string {
    return this.#dialect.cast(column.type, incoming);
  }

  #insert(where: string): string {
    const select = `SELECT ${this.#inserted.map((pair) => this.#value(pair)).join(", ")} FROM ${this.#stage.from}${where}`;
    return this.#dialect.insert(
      this.#projection,
      this.#inserted.map(({ column }) => column),
      select,
    );
  }

  /** Updates the rows that differ in `pairs`, or have NULL in one of `unset`. */
  #update(pairs: readonly Pair[], unset: readonly Pair[] = []): string[] {
    const reasons = [
      ...(pairs.length > 0 ? [this.#dialect.differs(pairs)] : []),
      ...unset.map(({ stored }) => `${stored} IS NULL`),
    ];
    if (reasons.length === 0) return [];
    const assignments = [...pairs, ...this.#stamps].map(
      (pair) => `${this.#dialect.quote(pair.column.name)} = ${this.#value(pair)}`,
    );
    const condition = allOf([this.#match, reasons.length > 1 ? `(${reasons.join(" OR ")})` : reasons[0]]);
    return [
      this.#dialect.update(this.#projection.table, assignments.join(", "), this.#stage.from, condition, this.#hints),
    ];
  }
}
