/** Cuts the sweep that ends a reload into pieces, where it removes many of a branch's rows. */
import { groupBy } from "../../../model/chunks.ts";
import type { BUSY } from "../../../model/database.ts";
import type { Key } from "../../../model/values.ts";
import type { Piece, Pieces } from "../../apply/receiver.ts";
import { markSeen, sweeps } from "../../apply/scans.ts";
import type { ApplySession } from "../../apply/session.ts";
import type { Work } from "../../apply/work.ts";
import type { Manifest } from "../../protocol/batch.ts";
import { presentRows } from "../../replica/table.ts";
import { Backlog, type Change } from "./backlog.ts";
import { changeName, tiesOf, weightOf } from "./ties.ts";

interface Unmet {
  readonly table: string;
  readonly key: Key;
}

export const mayEndReload = ({ batch, sections }: Manifest): boolean =>
  !batch.loading && sections.some(({ page }) => page && page.purpose !== "verify");

/** The rows that a session's transaction is to sweep, where not all. */
const chosen = new WeakMap<ApplySession, Map<string, Unmet[]>>();

/**
 * Call once the batch's rows are marked as seen. Returns the part of `swept` that this transaction takes. A large sweep
 * is left to later ones, unless a row of the batch may need a unique value that it frees.
 */
export async function sweptNow(session: ApplySession, manifest: Manifest, swept: readonly Work[]): Promise<Work[]> {
  const { context, ledger, strategy } = session;
  const piece = chosen.get(session);
  if (piece) {
    const works: Work[] = [];
    for (const work of swept) {
      const keys = piece.get(work.table.id)?.map(({ key }) => key) ?? [];
      // Some of these rows stay, as unsent work. The mark keeps them from being listed again.
      await markSeen(session, work.table, keys);
      works.push({ ...work, deletes: () => [keys] });
    }
    return works;
  }
  const { pieceRows } = context.limits;
  if (!mayEndReload(manifest) || strategy.deletesFirst || (await listed(swept, pieceRows))) return [...swept];
  ledger.begun = { batch: manifest.batch.id, piece: context.newId(), sweeping: true };
  return [];
}

/** Undefined if there are more than `most`. */
async function listed(swept: readonly Work[], most: number): Promise<Unmet[] | undefined> {
  const rows: Unmet[] = [];
  for (const { table, deletes } of swept) {
    for await (const keys of deletes?.() ?? []) {
      for (const key of keys) rows.push({ table: table.id, key });
      if (rows.length > most) return undefined;
    }
  }
  return rows;
}

/**
 * A batch that may end a reload. If its sweep is put off, the next transactions read the unmet rows, and the ones after
 * remove them, each family in one piece. The last takes whatever is unmet by then, and moves the ledger.
 */
export class Sweep implements Pieces {
  readonly manifest: Manifest;
  readonly #batch?: Pieces;
  readonly #backlog = new Backlog<Unmet & Change>();
  #unread?: Unmet[];

  /** `batch` cuts the batch's own rows into pieces. */
  constructor(manifest: Manifest, batch?: Pieces) {
    this.manifest = manifest;
    this.#batch = batch;
  }

  async next(session: ApplySession): Promise<Piece | typeof BUSY> {
    const { context, ledger } = session;
    if (!ledger.begun?.sweeping) return this.#batch?.next(session) ?? { manifest: this.manifest, last: true };

    this.#unread ??= (await listed(sweeps(session), context.limits.backlogKeys)) ?? [];
    if (this.#unread.length > 0) {
      await this.#read(session, this.#unread);
      return { last: false };
    }
    const { batch, revision, closing } = this.manifest;
    const manifest = { batch: { ...batch, restored: undefined }, revision, closing, sections: [], rows: 0 };
    const piece = this.#backlog.choose(context.limits.pieceRows);
    if (piece.size === 0) {
      ledger.begun = { ...ledger.begun, sweeping: undefined };
      return { manifest, last: true };
    }
    chosen.set(
      session,
      groupBy([...piece], ({ table }) => table),
    );
    session.afterCommit(async () => this.#backlog.remove(piece));
    return { manifest, last: false };
  }

  /** Moves the first rows of `unread` to the backlog. */
  async #read(session: ApplySession, unread: Unmet[]): Promise<void> {
    const { context, target } = session;
    const some = unread.slice(0, context.limits.pieceRows);
    for (const [id, rows] of groupBy(some, ({ table }) => table)) {
      const [table, keys] = [target.byId.get(id), rows.map(({ key }) => key)];
      if (!table) continue;
      for await (const found of presentRows(session, table, keys, { bounded: true })) {
        for (const [i, row] of found) {
          const { key } = rows[i] as Unmet;
          const weight = weightOf(context.limits, row);
          this.#backlog.add({ name: changeName(table, key), weight, table: id, key }, tiesOf(target, table, row));
        }
      }
    }
    unread.splice(0, some.length);
  }
}
