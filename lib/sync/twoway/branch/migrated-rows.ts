/**
 * Carries a branch's unsent values through a migration. A value moves to another column only where column ids or marks
 * show that its column was renamed. A value whose column is gone is kept as the loser of a conflict.
 */
import { collect } from "../../../model/chunks.ts";
import type { Chunks, Projection } from "../../../model/database.ts";
import type { Column } from "../../../model/schema.ts";
import type { Row, Value } from "../../../model/values.ts";
import { type Base, basesOf } from "../../replica/bases.ts";
import { byColumn, type Values } from "../../replica/kept.ts";
import { asTargetKey, type TargetKey } from "../../replica/keys.ts";
import { branchOf } from "../../replica/ledger.ts";
import { scanInPages } from "../../replica/paging.ts";
import { keep, keptRow } from "../../replica/set-aside.ts";
import type { Replica } from "../../replica/table.ts";
import { withhold } from "../../replica/withheld.ts";
import { TargetTable } from "../../schema/target-table.ts";
import { agreedOf, baseRow, comparer, isBackfilled, misplacedOf, type Same } from "../bases.ts";
import { abridged, isDigest } from "../large-values.ts";
import { type ColumnMap, keepsBases } from "./column-map.ts";
import { possiblyUnsent } from "./unsent.ts";

/** A row of the branch's, in its own ids. */
interface Met {
  readonly key: TargetKey;
  readonly stored?: Base;
  /**
   * The values of the columns from before the migration: `whole`, abridged (`was`), and as the hub knows them (`base`).
   */
  readonly whole: Row;
  readonly was: Row;
  readonly base?: Row;
  /** What each present column holds, whole and abridged. */
  readonly wholeNow: Row;
  readonly now: Row;
}

/** What is to become of one row. */
interface Outcome {
  /** The values to write, by position among the present columns. */
  readonly writes: Map<number, Value>;
  /** The present columns whose values are to count as agreed, so that the hub's replace them. */
  readonly yielded: Set<number>;
  /** The unsent values that have no column to go to, by the name that their column had. */
  readonly stranded: Map<string, Value>;
}

const strandedDetail = (names: readonly string[]): string =>
  `The branch had not sent ${names.join(", ")} when a migration dropped or replaced ${names.length > 1 ? "those columns" : "that column"}. Enter the value where it now belongs, if anywhere, and dismiss this.`;

const MAY_BE_RENUMBERED = " The row was new, so it may have another key by now.";

/** The column names in an explanation that `strandedDetail` wrote. */
export const strandedIn = (detail: string): string | undefined =>
  /^The branch had not sent (.*) when a migration /s.exec(detail)?.[1];

export class MigratedRows {
  readonly #session: Replica;
  readonly #table: TargetTable;
  readonly #map: ColumnMap;
  /** The table as it was, bound to the columns that hold its values now. */
  readonly #old: TargetTable;
  readonly #same: Same;
  readonly #sameNow: Same;

  constructor(session: Replica, table: TargetTable, map: ColumnMap) {
    const { before, holders } = map;
    const columns = Object.fromEntries(before.columns.map(({ name }, i) => [name, holders[i]?.name ?? name]));
    this.#session = session;
    this.#table = table;
    this.#map = map;
    this.#old = new TargetTable(session.context, { ...before, rule: { ...before.rule, columns } }, table.table, []);
    this.#same = comparer(session.context, this.#old);
    this.#sameNow = comparer(session.context, table);
  }

  /** `slice` is the table with the link's filter, outside which a row that has no base is not the link's. */
  async carry(slice: TargetTable): Promise<void> {
    const [session, table, map] = [this.#session, this.#table, this.#map];
    const rewrites = !keepsBases(map, table);
    if (!rewrites && map.before.columns.every((_, i) => map.origins.includes(i))) return;
    const copied = await this.#copiedColumns();
    // Where columns have only been dropped, a row that is as the hub knows it has nothing to lose.
    for await (const page of this.#pages(rewrites ? undefined : await possiblyUnsent(session, table))) {
      const fresh = page.flatMap((row) => (row.stored ? [] : row));
      const found = await collect(
        session.transaction.lookup(
          slice.keyProjection,
          fresh.map(({ key }) => key),
        ),
      );
      const own = new Set(found.map(([i]) => fresh[i]));
      const bases: Base[] = [];
      const stale: TargetKey[] = [];
      for (const row of page.filter((row) => row.stored || own.has(row))) {
        const outcome = await this.#settle(row, this.#decide(row, copied));
        if (rewrites && row.stored) bases.push(this.#rebased(row, row.stored, outcome));
        // After its own migration the hub compares the table. After one made only at the branch it does not, so the
        // branch must ask for the stale rows.
        if (row.base && [...outcome.yielded].some((n) => this.#isStale(row, n))) stale.push(row.key);
      }
      await basesOf(session, table).put(bases);
      await withhold(session, table, await session.ids.sentKeys(table, stale));
      if (stale.length > 0) branchOf(session.ledger).withholding = true;
    }
  }

  /** Reads the rows with these keys or, without `keys`, all of the table's rows. */
  async *#pages(keys?: readonly TargetKey[]): AsyncIterable<Met[]> {
    const [{ transaction, ledger }, table] = [this.#session, this.#table];
    const present = table.linked.columns.map(({ name }) => table.column(name));
    const columns = [...new Set([...present, ...this.#map.holders])].filter((column) => column !== undefined);
    const picker = (some: readonly (Column | undefined)[]): ((row: Row) => Row) => {
      const positions = some.map((column) => (column ? columns.indexOf(column) : -1));
      return (row) => positions.map((position) => row[position] ?? null);
    };
    const [keyOf, nowOf, wholeOf] = [picker(table.keyProjection.key), picker(present), picker(this.#map.holders)];
    const flying = ledger.branch?.inFlight?.number;
    const projection = { ...table.keyProjection, columns };
    for await (const rows of keys ? this.#rowsWith(projection, keys) : scanInPages(transaction, projection)) {
      const bases = await basesOf(this.#session, table).get(rows.map(keyOf).map(asTargetKey));
      yield rows.map((row, i): Met => {
        const [stored, whole, wholeNow] = [bases[i], wholeOf(row), nowOf(row)];
        const was = abridged(this.#old.linked, whole);
        // The hub may yet decline the batch in flight, so its edits count as unsent.
        const inFlight = flying !== undefined && stored?.sent === flying;
        const agreed = agreedOf(this.#old, inFlight ? { ...stored, values: stored.before ?? null } : stored);
        const base = agreed && baseRow(this.#old, this.#same, agreed, was);
        return {
          key: asTargetKey(keyOf(row)),
          stored,
          whole,
          was,
          base,
          wholeNow,
          now: abridged(table.linked, wholeNow),
        };
      });
    }
  }

  async *#rowsWith(projection: Projection, keys: readonly TargetKey[]): Chunks {
    const { pageSize } = this.#table;
    for (const some of pageSize.slices(keys)) {
      const rows = (await collect(this.#session.transaction.lookup(projection, some))).map(([, row]) => row);
      pageSize.learnFrom(rows);
      yield rows;
    }
  }

  /** The present columns that the branch has replaced, and into which it has copied some of the old values. */
  async #copiedColumns(): Promise<Set<number>> {
    const { origins, holders } = this.#map;
    const replaced = [...origins.entries()].filter(([, origin]) => origin >= 0 && !holders[origin]);
    const copied = new Set<number>();
    if (replaced.length === 0) return copied;
    for await (const page of this.#pages()) {
      for (const [n, origin] of replaced)
        if (page.some((row) => !this.#isBlank(n, row.now[n]) && this.#sameNow(n, row.now[n], row.base?.[origin])))
          copied.add(n);
    }
    return copied;
  }

  #decide(row: Met, copied: ReadonlySet<number>): Outcome {
    const { before, holders, origins } = this.#map;
    const { whole, was, base, now } = row;
    const outcome: Outcome = { writes: new Map(), yielded: new Set(), stranded: new Map() };
    const isUnsent = (i: number): boolean =>
      base ? !this.#same(i, was[i], base[i]) : !isBackfilled(this.#same, i, holders[i], was[i]);
    for (const [i, { name }] of before.columns.entries())
      if (holders[i] && !origins.includes(i) && isUnsent(i)) outcome.stranded.set(name, whole[i] ?? null);

    for (const [n, { name }] of this.#table.linked.columns.entries()) {
      const [origin = -1, here, value = null] = [origins[n], this.#table.column(name), now[n]];
      const holdsAnother = holders.includes(here);
      if (holders[origin] === here || (origin < 0 && !holdsAnother)) continue;
      if (holders[origin]) {
        // The values of this hub column lie in a different column at the branch. Whatever someone has entered under the
        // new name would be overwritten, so it is kept.
        const former = row.stored?.values?.[name] ?? row.stored?.former?.[name];
        const isKnown = [was[origin], former].some((other) => this.#sameNow(n, value, other));
        if (!holdsAnother && !this.#isBlank(n, value) && !isKnown) outcome.stranded.set(name, row.wholeNow[n] ?? null);
        // A base keeps only the digest of a large value, so that cannot wait in `Base.misplaced`.
        if (!base || isUnsent(origin) || isDigest(was[origin])) outcome.writes.set(n, whole[origin] ?? null);
        else outcome.yielded.add(n);
      } else if (holdsAnother) {
        if (base) outcome.yielded.add(n);
        else outcome.writes.set(n, here?.defaultValue ?? null);
      } else if (base && this.#isBlank(n, value)) {
        // The branch has replaced the column, so a blank value is no edit. But if other rows' values were copied over,
        // this row's may have been cleared on purpose, so a conflict records it.
        outcome.yielded.add(n);
        if (copied.has(n) && !this.#sameNow(n, value, base[origin])) outcome.stranded.set(name, value);
      }
    }
    return outcome;
  }

  /** Writes the values that move, and keeps those that cannot. */
  async #settle(row: Met, outcome: Outcome): Promise<Outcome> {
    const [{ transaction }, table] = [this.#session, this.#table];
    const { writes, yielded, stranded } = outcome;
    const columns = [...writes.keys()].flatMap((n) => table.columnAt(n) ?? []);
    const write = (): Promise<void> =>
      transaction.update({ ...table.keyProjection, columns }, [[...row.key, ...writes.values()]]);
    if (writes.size > 0 && (await transaction.attempt(write))) {
      for (const [n, value] of writes) {
        const old = this.#map.before.columns[this.#map.origins[n] ?? -1];
        if (old) stranded.set(old.name, value);
        yielded.add(n);
      }
    }
    if (stranded.size > 0) await this.#keepStranded(row, outcome);
    return outcome;
  }

  /** A new row may soon have another id, so its other small values are kept too, for a person to know it by. */
  async #keepStranded({ key, base, now }: Met, { stranded, writes }: Outcome): Promise<void> {
    const [session, table] = [this.#session, this.#table];
    const mayBeRenumbered = !base && table.keyNames.some((name) => table.references.has(name));
    const others = table.columnNames.flatMap((name, n): [string, Value][] =>
      mayBeRenumbered && !writes.has(n) && !isDigest(now[n]) ? [[name, now[n] ?? null]] : [],
    );
    const cells = new Map([...Object.entries(byColumn(table.keyNames, key)), ...others, ...stranded]);
    const names = [...cells.keys()];
    const [values = []] = await session.ids.toSource(table, names, [[...cells.values()]], true);
    const detail = strandedDetail([...stranded.keys()]) + (mayBeRenumbered ? MAY_BE_RENUMBERED : "");
    const sentKey = table.keyPicker(names)(values);
    await keep(session, [keptRow(table, "conflict", detail, sentKey, names, values)]);
  }

  /** The base under the present names. */
  #rebased({ now }: Met, stored: Base, { yielded }: Outcome): Base {
    const renamed = (values: Values | null | undefined): Values | null | undefined => {
      const agreed = values && agreedOf(this.#old, { ...stored, values });
      if (!agreed) return values;
      const cells = this.#table.columnNames.flatMap((name, n): [string, Value][] => {
        const origin = this.#map.origins[n] ?? -1;
        if (yielded.has(n) && origin >= 0) return [[name, now[n] ?? null]];
        return origin < 0 || agreed.unknown.includes(origin) ? [] : [[name, agreed.row[origin] ?? null]];
      });
      return Object.fromEntries(cells);
    };
    const agreed = agreedOf(this.#old, stored);
    const left = this.#map.holders.flatMap((holder, i): [string, Value][] => {
      const isLinked = this.#table.linked.columns.some(({ name }) => this.#table.column(name) === holder);
      return agreed && holder && !isLinked ? [[this.#map.before.columns[i]?.name ?? "", agreed.row[i] ?? null]] : [];
    });
    // A column that is new at the hub may exist at the branch, holding another column's values until the hub's arrive.
    for (const [n, name] of this.#table.columnNames.entries())
      if (yielded.has(n) && (this.#map.origins[n] ?? -1) < 0) left.push([name, now[n] ?? null]);
    const former = left.length > 0 ? { ...agreed?.former, ...Object.fromEntries(left) } : agreed?.former;
    const misplaced = agreed && this.#misplaced(agreed.row, stored, yielded, now);
    return { ...stored, values: renamed(stored.values) ?? null, before: renamed(stored.before), former, misplaced };
  }

  /** `Base.misplaced` under the present names. `agreed` is in the columns from before the migration. */
  #misplaced(agreed: Row, stored: Base, yielded: ReadonlySet<number>, now: Row): Values | undefined {
    const earlier = new Map(Object.entries(misplacedOf(this.#old, stored) ?? {}));
    const cells = this.#table.columnNames.flatMap((name, n): [string, Value][] => {
      const origin = this.#map.origins[n] ?? -1;
      const waiting = earlier.get(this.#map.before.columns[origin]?.name ?? "");
      const value = waiting === undefined && yielded.has(n) ? agreed[origin] : waiting;
      return value === undefined || isDigest(value) || this.#sameNow(n, value, now[n]) ? [] : [[name, value]];
    });
    return cells.length > 0 ? Object.fromEntries(cells) : undefined;
  }

  #isBlank(n: number, value: Value | undefined): boolean {
    return isBackfilled(this.#sameNow, n, this.#table.columnAt(n), value);
  }

  #isStale({ base, now }: Met, n: number): boolean {
    const origin = this.#map.origins[n] ?? -1;
    const keepsName = this.#map.before.columns[origin]?.name === this.#table.linked.columns[n]?.name;
    return keepsName && !this.#sameNow(n, now[n], base?.[origin]);
  }
}
