/** Merges the hub's rows of one table into a branch's. */
import { collect } from "../../../model/chunks.ts";
import { Refused } from "../../../model/errors.ts";
import { identical, type Key, type Row, sizeOf, TOO_LARGE } from "../../../model/values.ts";
import type { ApplySession } from "../../apply/session.ts";
import type { Work } from "../../apply/work.ts";
import { awaitsAdoption, basesOf } from "../../replica/bases.ts";
import { isSameKey, type TargetKey } from "../../replica/keys.ts";
import { branchOf } from "../../replica/ledger.ts";
import type { Scratch, ScratchList } from "../../replica/scratch.ts";
import { unpark } from "../../replica/set-aside.ts";
import { keepCopies } from "../../replica/table.ts";
import { withhold } from "../../replica/withheld.ts";
import { derivedPlaces } from "../../schema/derived.ts";
import { compositeReferences } from "../../schema/linked-table.ts";
import type { TargetTable } from "../../schema/target-table.ts";
import { adoptsTotals, mustStayAsEdited } from "../additive/branch.ts";
import { additiveColumnsOf } from "../additive/columns.ts";
import { adoptedContribution, contributionsOf, hasContributions } from "../additive/contributions.ts";
import type { Drift } from "../additive/drift.ts";
import { withBranchTotals } from "../additive/held-sums.ts";
import { comparer, hasComputedDefault, isBackfilled, isEdited, type Standing, standings } from "../bases.ts";
import { type Descendants, followerOf } from "../descendants.ts";
import { KeyPairs } from "../key-pairs.ts";
import { abridged, expanded } from "../large-values.ts";
import { decideAtBranch } from "../merge.ts";
import type { Waking } from "../resting/rest.ts";
import { withoutEchoes } from "./echoes.ts";
import type { Incoming } from "./incoming.ts";
import { moveRows } from "./move-rows.ts";
import { type NewBase, putNewBases } from "./new-bases.ts";
import { countOwnWrites, takesPagesUnseen } from "./own-writes.ts";
import { noteSurvivors } from "./surviving-rows.ts";

const BACKFILLED =
  "A new column's default had filled it, unless someone at the branch had; the hub's value replaced that.";

interface BatchState {
  /** The hub's batch acknowledges the branch's batch in flight. */
  readonly acknowledged: boolean;
  /** The hub's batch acknowledges one that a restored branch has forgotten sending. */
  readonly forgotten: boolean;
  /** Rows of that acknowledgement may be taken as echoes. */
  readonly hasEchoes: boolean;
  readonly descendants?: Descendants;
  readonly drift?: Drift;
  readonly waking?: Waking;
}

export class TableMerge {
  readonly keyChanges: KeyPairs;
  readonly #session: ApplySession;
  readonly #table: TargetTable;
  readonly #upserts: ScratchList;
  readonly #deletes: ScratchList;
  readonly #bases: ScratchList<NewBase>;
  /** The keys of rows that neither side has any more, whose ids leave the map. */
  readonly #unmapped: ScratchList;
  readonly #batch: BatchState;
  readonly #unseen: boolean;
  /** Every row to be written will equal its base, and owe the hub nothing. */
  #settles = true;

  constructor(session: ApplySession, table: TargetTable, scratch: Scratch, batch: BatchState) {
    this.#batch = batch;
    this.#session = session;
    this.#table = table;
    this.#unseen = takesPagesUnseen(session, table);
    this.keyChanges = new KeyPairs(table);
    this.#upserts = scratch.rows();
    this.#deletes = scratch.rows();
    this.#bases = scratch.list(({ row }) => sizeOf(row));
    this.#unmapped = scratch.rows();
  }

  async take(given: Incoming): Promise<void> {
    const [session, table] = [this.#session, this.#table];
    await unpark(session, table, given.keys);
    const incoming =
      this.#batch.hasEchoes && given.reason === "ack" ? await withoutEchoes(session, table, given) : given;
    if (this.#unseen)
      return this.#decide(
        incoming,
        incoming.keys.map((_, position) => ({ position, inFlight: false })),
      );
    for await (const some of standings(session, table, incoming.keys))
      await this.#decide(incoming, await this.#respelt(incoming.keys, some));
  }

  /** Gives the hub's spelling of a key, such as `ABC` for `abc`, to rows that the branch would not find under it. */
  async #respelt(keys: readonly Key[], some: Standing[]): Promise<Standing[]> {
    const changes = some.flatMap(({ local, stored, here, inFlight }) =>
      !local && !inFlight && here && stored?.values && !identical(stored.key, here)
        ? [[stored.key, here] as const]
        : [],
    );
    if (changes.length === 0) return some;
    await moveRows(this.#session, this.#table, changes);
    const wanted = some.map(({ position }) => keys[position] ?? []);
    const again = await collect(standings(this.#session, this.#table, wanted));
    return again.map((standing, i) => ({ ...standing, position: some[i]?.position ?? 0 }));
  }

  async #decide(
    { keys, rows, columns: sent = [], reason, refused, keepAs }: Incoming,
    some: readonly Standing[],
  ): Promise<void> {
    const [session, table, columns] = [this.#session, this.#table, this.#table.columnNames];
    const same = comparer(session.context, table);
    const keyOf = table.keyPicker(columns);
    const places = columns.map((name) => sent.indexOf(name));
    const { acknowledged, descendants, drift, waking } = this.#batch;
    const upserts: Row[] = [];
    const [deletes, unmapped, withheld, survivors]: [Key[], Key[], Key[], Key[]] = [[], [], [], []];
    const [replaced, backfilled]: [Key[], Key[]] = [[], []];
    const bases: NewBase[] = [];
    const dropped: TargetKey[] = [];
    const [ended, adopted]: [Key[], Key[]] = [[], []];
    const additive = additiveColumnsOf(session, table);
    const feedsTotal = table.linked.feedsTotals && mustStayAsEdited(table, same);
    const references = compositeReferences(table.linked);
    const unread = table.positionsOf(table.linked.unreadTotals ?? []);
    const isAdopting = session.ledger.adopted?.includes(table.id) === true;
    const revives = session.context.link.twoWay !== "hubWins";

    for (const standing of some) {
      const { position, here, stored, agreed, base: known, local, whole, inFlight } = standing;
      const key = keys[position] ?? [];
      if (inFlight && !rows && local && revives && descendants?.stays(table, local, "revived")) survivors.push(key);
      const row = rows?.[position];
      // A batch from before a column was added says nothing of it.
      const absent = (i: number): Row[number] | undefined =>
        (known ?? local)?.[i] ?? (known || local ? null : table.columnAt(i)?.defaultValue);
      const incoming = row && places.map((place, i) => (place < 0 ? absent(i) : row[place]) ?? null);
      const [hub, hubTotals] = incoming
        ? withBranchTotals(session, table, abridged(table.linked, incoming), stored)
        : [];
      if (inFlight) drift?.left(table, standing, hub, true);
      // The acknowledgement will bring this row as the hub has it by then.
      // guard: rows in flight
      if (inFlight) continue;
      const unknown = agreed?.unknown ?? [];
      // The hub's backfill of a new column does not compete with a value that someone at the branch gave it.
      const base = known?.map((value, i) =>
        hub &&
        unknown.includes(i) &&
        !same(i, value, local?.[i]) &&
        isBackfilled(same, i, table.linked.columns[i], hub[i])
          ? (hub[i] ?? null)
          : value,
      );

      const adding = isAdopting && !base ? [] : additive.filter(({ position }) => !unknown.includes(position));
      let verdict = decideAtBranch({ same, references, unread, additive: adding, acknowledged }, hub, base, local);
      // A row that is absent from the hub's batch may only have left the slice, so the branch's own delete must still
      // be sent. So must a delete that was taken back, which may be half of a changed key.
      if (!hub && base && !local && (table.linked.hubFilter || stored?.deleted)) verdict = { withheld: true };
      const hasPast =
        base !== undefined || (hub !== undefined && !session.loading && !isAdopting && reason !== "repair");
      if (
        feedsTotal &&
        hasPast &&
        !this.#batch.forgotten &&
        isEdited(same, { base, local }) &&
        feedsTotal(base, local, hub)
      )
        verdict = { withheld: true };
      // While an edit may bring a deleted row back, the branch keeps what the hub's delete did to its descendants.
      // A row that stays only because another refers to it can still be edited.
      const stays =
        (verdict.withheld || session.refusals.of(table, key)) && (revives || refused?.has(table.identify(key)));
      if (followerOf(session, table, key)) {
        verdict = { withheld: true };
        survivors.push(key);
      } else if (base && local && !hub && stays) {
        if (descendants?.stays(table, local, "revived")) survivors.push(key);
      } else if (base && local) descendants?.note(table, key, { base, changed: hub, other: local }, ["revived"]);
      // The row was not read whole, so nothing is merged into it until it has been made smaller.
      if (whole?.includes(TOO_LARGE)) verdict = { withheld: true };
      const write = verdict.write && expanded(verdict.write, [incoming, hub], [whole, local]);
      const shown = hub && (expanded(hub, [incoming, hub], [whole, local]) ?? hub);
      if (write === undefined && verdict.write) {
        // The hub sent only a digest of a large value that came from this branch, but a restore has since taken that
        // value from the branch.
        verdict = { withheld: true };
        branchOf(session.ledger).asking = true;
      } else if (local && !isSameKey(table, keyOf(local), key)) {
        if (hub)
          session.refusals.setRowAside(
            table,
            key,
            Refused.row("The branch treats this key as equal to another row's.", "unique"),
            columns,
            shown,
          );
        verdict = { withheld: hub !== undefined };
      } else if (verdict.write !== undefined && session.refusals.of(table, key)) {
        // If the branch refuses the hub's value plus its own unsent change, the hub's row is not at fault and is not
        // parked. The hub judges that change when it arrives.
        if (!verdict.summed) session.refusals.admit(table, [shown ?? key], hub && columns);
        verdict = { withheld: true };
      }
      // The hub refused this row's insert, and it has been edited since: it is a new row again.
      if (!hub && verdict.withheld && /* guard: refused insert */ refused?.has(table.identify(key)))
        verdict = { base: null, withheld: true };
      // A verification found this new row, which no trigger recorded.
      if (reason === "repair" && local && !hub && !base) verdict = { ...verdict, withheld: true };

      const losesDefault = (i: number): boolean =>
        hasComputedDefault(table.columnAt(i)) && !same(i, local?.[i], verdict.write?.[i]);
      const isLeft = (i: number): boolean => !same(i, hub?.[i], (verdict.base ?? base)?.[i]);
      if (verdict.withheld) drift?.left(table, standing, hub, derivedPlaces(table.linked, "increment").some(isLeft));
      if (verdict.write !== undefined) drift?.wrote(table, local, hub);
      if (verdict.write !== undefined) waking?.wrote(table, here, local, verdict.write ?? undefined);
      if (verdict.write && write) upserts.push(write);
      else if (verdict.write === null) deletes.push(key);
      if (verdict.write !== undefined && local && keepAs) replaced.push(key);
      else if (verdict.write && unknown.some(losesDefault)) backfilled.push(key);
      if (verdict.write === null || (verdict.write && !local))
        this.keyChanges.decided(key, verdict.write ? "insert" : "delete");

      const unsaid = [...places.keys()].filter((i) => places[i] === -1 && (!agreed || unknown.includes(i)));
      const awaits = local && !base ? adoptsTotals(session, table) : awaitsAdoption(stored);
      if (verdict.write !== undefined && (verdict.withheld || awaits || hubTotals)) this.#settles = false;
      if (verdict.base)
        bases.push({ row: verdict.base, unknown: unsaid, former: agreed?.former, adopted: awaits, hubTotals });
      else if (verdict.base === null && stored && here) dropped.push(here);
      if (verdict.base === null) ended.push(key);
      else if (isAdopting && !base && verdict.withheld) adopted.push(key);
      if (verdict.base === null && verdict.write === undefined) unmapped.push(key);
      // guard: ask again
      if (verdict.withheld) withheld.push(key);
    }

    await descendants?.flush();
    await this.#upserts.add(upserts);
    await this.#deletes.add(deletes);
    await this.#bases.add(bases);
    await this.#unmapped.add(unmapped);
    await keepCopies(session, table, replaced, keepAs ?? "");
    await keepCopies(session, table, backfilled, BACKFILLED);
    await basesOf(session, table).remove(dropped);
    if (hasContributions(table)) {
      await contributionsOf(session, table).remove(ended);
      await contributionsOf(session, table).put(adopted.map(adoptedContribution));
    }
    await withhold(session, table, withheld);
    await noteSurvivors(session, table, survivors);
    // Asking again for what an acknowledgement has just brought would bring the same.
    if (withheld.length > 0 && reason !== "ack") branchOf(session.ledger).withholding = true;
  }

  work(): Work {
    return {
      table: this.#table,
      columns: this.#table.columnNames,
      upserts: this.#upserts.ifAny,
      deletes: this.#deletes.ifAny,
      rekeyed: this.keyChanges.confirmed(),
      absent: this.#unseen,
      count: this.#settles ? (rows) => countOwnWrites(this.#session, this.#table, rows) : undefined,
    };
  }

  /** Call after the writes, since a base holds the ids that new rows have only then been given. */
  async storeBases(): Promise<void> {
    const [session, table] = [this.#session, this.#table];
    for await (const agreed of this.#bases.read()) await putNewBases(session, table, agreed);
    for await (const keys of this.#unmapped.read()) await session.ids.forget(table, keys);
  }
}
