/**
 * A branch's held and parked rows between two tries. They rest outside its batches, so that their number does not slow
 * other edits. A process reads them once, and again only when the ledger says that they have changed.
 */
import { groupBy } from "../../../model/chunks.ts";
import type { Key } from "../../../model/values.ts";
import type { ApplySession } from "../../apply/session.ts";
import type { Context } from "../../journal/context.ts";
import { digest } from "../../protocol/digest.ts";
import type { Ledger } from "../../replica/ledger.ts";
import type { LinkReader } from "../../replica/table.ts";
import { type RestingNote, restingOf, withhold } from "../../replica/withheld.ts";
import type { Target, TargetTable } from "../../schema/target-table.ts";
import { Backlog, type Change, TIE, type Ties } from "../pieces/backlog.ts";
import { changeName } from "../pieces/ties.ts";
import { ownTag, schemaOf } from "./dependencies.ts";

export interface RestingRow extends Omit<RestingNote, "ties">, Change, Ties {
  readonly table: TargetTable;
}

export const mayRest = ({ resting, held = 0, parked }: Ledger): boolean => resting !== undefined || held + parked > 0;

export class RestingRows {
  /** The `schemaOf` the link as it is now. */
  readonly schema: string;
  /** Those that were tried longest ago come first. */
  readonly all: readonly RestingRow[];
  readonly held: readonly RestingRow[];
  readonly woken: readonly RestingRow[];
  /** Some rows were tied under another schema. */
  readonly outdated: boolean;
  readonly #backlog = new Backlog<RestingRow>();
  readonly #wanting: Map<string, (readonly [string, RestingRow])[]>;

  constructor(schema: string, rows: readonly RestingRow[]) {
    this.schema = schema;
    this.all = rows.toSorted((a, b) => a.tried - b.tried);
    this.held = rows.filter(({ held }) => held);
    this.woken = rows.filter(({ woken }) => woken);
    this.outdated = rows.some((row) => row.schema !== schema);
    for (const row of this.all) this.#backlog.add(row, row);
    this.#wanting = groupBy(
      rows.flatMap((row) => row.wants.map(([tag]) => [tag, row] as const)),
      ([tag]) => tag,
    );
  }

  /** By a key in the branch's ids. Rows whose keys the hub holds equal are found together. */
  withKey(table: TargetTable, key: Key): readonly RestingRow[] {
    if (this.all.length === 0) return [];
    const tag = ownTag(table, key);
    return this.#backlog.offering(tag).filter(({ offers }) => offers.includes(tag));
  }

  named(names: Iterable<string>): RestingRow[] {
    return [...names].flatMap((name) => this.#backlog.get(name) ?? []);
  }

  /** The rows without which the hub would refuse or misread these changes. */
  neededBy(changes: readonly Ties[]): RestingRow[] {
    const tags = changes.flatMap(({ wants }) =>
      wants.flatMap(([tag, firmness]) => (firmness === TIE.needs ? tag : [])),
    );
    return [...new Set(tags)].flatMap((tag) => this.#backlog.offering(tag));
  }

  isTiedTo({ offers, wants }: Ties): boolean {
    return offers.some((tag) => this.#wanting.has(tag)) || wants.some(([tag]) => this.#backlog.isOffered(tag));
  }

  /** The rows that these changes may release: those tied to them either way, directly or through other resting rows. */
  affectedBy(changes: readonly Ties[]): Set<RestingRow> {
    const found = new Set<RestingRow>();
    const [offered, wanted] = [new Set<string>(), new Set<string>()];
    const follow = ({ offers, wants }: Ties): void => {
      for (const tag of offers)
        if (offered.size < offered.add(tag).size) for (const [, row] of this.#wanting.get(tag) ?? []) found.add(row);
      for (const [tag] of wants)
        if (wanted.size < wanted.add(tag).size) for (const row of this.#backlog.offering(tag)) found.add(row);
    };
    for (const change of changes) follow(change);
    for (const row of found) follow(row);
    return found;
  }

  /** The `needed` rows, and about `weight` of those that are `due`, each with the rows that it is tied to. */
  choose(weight: number, needed: readonly RestingRow[], due: readonly RestingRow[]): Set<RestingRow> {
    return this.#backlog.choose(weight, needed, false, due);
  }
}

const NONE = new RestingRows("", []);

const known = new WeakMap<Context["cache"], { stamp: string; target: Target; rows: RestingRows }>();

export async function readResting(place: LinkReader, target: Target, ledger: Ledger): Promise<RestingRows> {
  if (!mayRest(ledger)) return NONE;
  const { cache, link } = place.context;
  const [last, stamp] = [known.get(cache), `${ledger.resting} ${ledger.revision}`];
  if (last?.stamp === stamp && last.target === target) return last.rows;

  const found: RestingRow[] = [];
  for (const table of target.tables) {
    for await (const page of restingOf(place, table).pages(place.reader))
      for (const [, { ties, ...note }] of page)
        found.push({ ...note, ...(ties as Ties), table, name: changeName(table, note.key) });
  }
  const rows = new RestingRows(schemaOf(link.id, ledger.revision, target), found);
  if (ledger.resting) known.set(cache, { stamp, target, rows });
  return rows;
}

export const restingIn = (session: ApplySession): Promise<RestingRows> =>
  readResting({ ...session, reader: session.transaction }, session.target, session.ledger);

/** Adds these rows, or replaces their notes. */
export async function storeResting(session: ApplySession, rows: readonly Omit<RestingRow, "name">[]): Promise<void> {
  for (const [table, some] of groupBy(rows, (row) => row.table)) {
    await restingOf(session, table).put(
      session.transaction,
      some.map(({ key, here, held, tried, woken, schema, weight, offers, wants }) => [
        digest(key),
        { key, here, held, tried, woken, schema, weight, ties: { offers, wants } },
      ]),
    );
    session.ledger.resting = session.context.newId();
  }
}

/** Ends the rest of these rows, which are among `resting`. Their keys are withheld again. */
export async function endRest(session: ApplySession, resting: RestingRows, rows: readonly RestingRow[]): Promise<void> {
  for (const [table, some] of groupBy(rows, (row) => row.table)) {
    const keys = some.map(({ key }) => key);
    await restingOf(session, table).remove(
      session.transaction,
      keys.map((key) => digest(key)),
    );
    await withhold(session, table, keys);
    session.ledger.resting = session.context.newId();
  }
  if (rows.length === resting.all.length) session.ledger.resting = undefined;
}
