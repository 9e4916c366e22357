/** What a base holds, and how it is stored: as an array, whose columns are named once for the table. */
import type { Transaction } from "../../model/database.ts";
import { identical, pick, type Row, type Value } from "../../model/values.ts";
import { digest } from "../protocol/digest.ts";
import type { TargetTable } from "../schema/target-table.ts";
import { byColumn, rowOf, type Values } from "./kept.ts";
import { asTargetKey, type TargetKey } from "./keys.ts";
import { MetadataStore } from "./metadata.ts";
import type { LinkReader } from "./table.ts";

/**
 * What a branch last agreed with the hub about a row, in the branch's own ids. A row is edited exactly when it differs
 * from its base, so a row that came from the hub is never sent back.
 */
export interface Base {
  /** As the branch's row spells it. */
  readonly key: TargetKey;
  /** With digests for large values. Null once its delete has been sent. */
  readonly values: Values | null;
  /** Of columns that have left the link. The branch still has those values, which are no edits if the columns return. */
  readonly former?: Values;
  /** The agreed values of columns that, after a swap of names, hold other values at the branch until the hub's row arrives. */
  readonly misplaced?: Values;
  /** The hub's numbers for the totals that, here and in the row, count held rows too. See `additive/held-sums.ts`. */
  readonly hubTotals?: Values;
  /** The number of the batch that sent it, and the base before that. */
  readonly sent?: number;
  readonly before?: Values | null;
  /** The row's delete was sent and taken back, or was unsent when tracking started again. No log will show that delete again. */
  readonly deleted?: true;
  /** The row was adopted with the hub's totals, which may count other rows than the branch's. See `awaitsAdoption`. */
  readonly adopted?: true;
  /** The row's total, or one that it feeds, may not count the children that the branch has. */
  readonly drifted?: true;
}

/** A table's columns at one time, and the positions of its key among them. */
interface Layout {
  readonly columns: readonly string[];
  readonly key: readonly number[];
}

/** In `before`, 0 stands for the value in `row`. */
type Packed = readonly [layout: string, row: Row, rest?: Partial<Base>, before?: readonly (0 | readonly [Value])[]];

/** A base is stored as it is if it lacks a column, and by formats 1 and 2. */
export type StoredBase = Base | Packed;

const isPacked = (stored: StoredBase | undefined): stored is Packed => Array.isArray(stored);

export class BaseLayouts {
  readonly #place: LinkReader;
  readonly #store: MetadataStore<Layout>;
  readonly #present: Layout;
  readonly #name: string;

  constructor(place: LinkReader, table: TargetTable) {
    this.#place = place;
    this.#store = new MetadataStore(place.database, "base layouts", place.context.link.id, table.id);
    this.#present = { columns: table.columnNames, key: table.positionsOf(table.keyNames) };
    this.#name = digest(this.#present).slice(0, 8);
  }

  /** Stores the present layout if a base needs it, so call this in the transaction that stores the bases. */
  async pack(transaction: Transaction, bases: readonly Base[]): Promise<StoredBase[]> {
    const stored = bases.map((base) => this.#packed(base) ?? base);
    if (stored.some(isPacked)) await this.#store.put(transaction, [[this.#name, this.#present]]);
    return stored;
  }

  #packed(base: Base): Packed | undefined {
    const { columns, key } = this.#present;
    const [row, before] = [rowOf(columns, base.values), rowOf(columns, base.before)];
    if (!row || !identical(base.key, pick(row, key))) return undefined;
    const fields = (Object.keys(base) as (keyof Base)[]).filter(
      (field) => base[field] !== undefined && field !== "key" && field !== "values" && !(field === "before" && before),
    );
    if (fields.length === 0 && !before) return [this.#name, row];
    const rest: Record<string, unknown> = {};
    for (const field of fields) rest[field] = base[field];
    const changed = before?.map((value, i) => (identical(value, row[i]) ? 0 : ([value] as const)));
    return changed ? [this.#name, row, rest, changed] : [this.#name, row, rest];
  }

  async unpack(stored: readonly (StoredBase | undefined)[]): Promise<(Base | undefined)[]> {
    const names = new Set(stored.filter(isPacked).map(([name]) => name));
    const earlier = [...names].filter((name) => name !== this.#name);
    const found = await this.#store.get(this.#place.reader, earlier);
    const layouts = new Map(earlier.map((name, i) => [name, found[i]])).set(this.#name, this.#present);
    return stored.map((one) => {
      if (!isPacked(one)) return one;
      const [name, row, rest, changed] = one;
      const layout = layouts.get(name);
      if (!layout) throw new Error(`A base has the layout ${name}, which is not stored.`);
      const { columns, key } = layout;
      const before = changed?.map((other, i) => (other ? other[0] : (row[i] ?? null)));
      const base = { key: asTargetKey(pick(row, key)), values: byColumn(columns, row) };
      return rest ? Object.assign(base, rest, before && { before: byColumn(columns, before) }) : base;
    });
  }
}
