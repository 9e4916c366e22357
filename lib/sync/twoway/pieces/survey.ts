/**
 * Lists a branch's unsent rows while no lock is held, so that many of them can be sent in pieces. The ledger's
 * positions move only with the last piece, so a lost survey can be made again. Rows that were already sent equal their
 * bases by then, and are not listed twice.
 */
import { groupBy } from "../../../model/chunks.ts";
import type { Database, Reader, Snapshot } from "../../../model/database.ts";
import { dictionary } from "../../../model/dictionary.ts";
import { identical, type Key } from "../../../model/values.ts";
import type { ApplySession } from "../../apply/session.ts";
import type { Context } from "../../journal/context.ts";
import { awaitsAdoption, readBases } from "../../replica/bases.ts";
import type { TargetKey } from "../../replica/keys.ts";
import { type Branch, branchOf, type Ledger } from "../../replica/ledger.ts";
import { areHeld } from "../../replica/set-aside.ts";
import { withheldKeys } from "../../replica/withheld.ts";
import type { Target, TargetTable } from "../../schema/target-table.ts";
import { hasRunningTotals } from "../additive/branch.ts";
import { agreedOf, baseRow, comparer, isEdited } from "../bases.ts";
import { changedRows, rowsWith, type Sightings } from "../branch/changed-rows.ts";
import type { Found, Occasion } from "../branch/find-edits.ts";
import type { Selection } from "../branch/gather.ts";
import { type BranchTable, inspectBranch, isLogged } from "../branch/inspect.ts";
import { likenessesOf } from "../branch/moved-keys.ts";
import { unsentHalves } from "../branch/outbox.ts";
import { survivingKeys } from "../branch/surviving-rows.ts";
import { abridged } from "../large-values.ts";
import type { RestingRows } from "../resting/resting-rows.ts";
import type { Retries } from "../resting/retries.ts";
import { Backlog } from "./backlog.ts";
import { changeName, movedTag, tieAdopted, tieHandover, tiesOf, weightOf } from "./ties.ts";
import { keyOfUnsent, sightingsIn, type Unsent } from "./unsent-row.ts";

/** What one look at the branch reads. `reader` must not be older than the snapshot. */
interface View {
  readonly context: Context;
  readonly database: Database;
  readonly target: Target;
  readonly snapshot: Snapshot;
  readonly reader: Reader;
  readonly resting: RestingRows;
  /** The latest sync request. */
  readonly ticket: number;
}

/** A backlog has every change up to these positions, which were read after this sync request. */
type Seen = Required<Pick<Branch, "positions" | "ticket">> & Pick<UpPiece, "passesOverResting">;

export interface UpPiece {
  /** No row is left over. */
  readonly last: boolean;
  /** No row from before the latest sync request is left over. */
  readonly servesSync: boolean;
  /** The survey replaces a lost one. It lists no resting row, since those that earlier pieces sent would go for ever. */
  readonly passesOverResting: boolean;
  selectionOf(table: BranchTable): Selection;
  /** Once the piece has been committed with this ledger: the survey of the rest. */
  rest(ledger: Ledger): Survey;
}

/**
 * A survey is valid while this stamp is unchanged: no other process has stored a batch, and the branch has not been
 * restored.
 */
function stampOf({ revision, branch }: Ledger): string {
  const positions = Object.entries(branch?.positions ?? {}).map(([id, { ownWrites: _, ...read }]) => [id, read]);
  return JSON.stringify([revision, branch?.number ?? 0, branch?.unfinished, positions]);
}

export class Survey {
  readonly #backlog: Backlog<Unsent>;
  readonly #stamp: string;
  readonly #seen: Seen;

  /** Without a `backlog`, the survey starts empty, at the ledger's positions. */
  constructor(ledger: Ledger, backlog = new Backlog<Unsent>(), seen?: Seen) {
    this.#stamp = stampOf(ledger);
    this.#backlog = backlog;
    const { positions = dictionary(), ticket = 0, unfinished }: Partial<Branch> = ledger.branch ?? {};
    this.#seen = seen ?? { positions, ticket, passesOverResting: unfinished !== undefined };
  }

  holdsFor(ledger: Ledger): boolean {
    return this.#stamp === stampOf(ledger);
  }

  /**
   * Adds the rows that have changed since the survey last looked. Undefined if the backlog grows too large for memory.
   */
  async updated(view: View, ledger: Ledger): Promise<Survey | undefined> {
    const { context, database, target, snapshot } = view;
    const all = await inspectBranch(database, snapshot, target.tables, this.#seen);
    for (const inspected of all) {
      const { table, look } = inspected;
      if (look === "none") continue;
      const gone: Key[][] = [];
      const waiting = {
        add: async (keys: readonly Key[]) => void gone.push([...keys]),
        read: async function* () {
          yield* gone;
        },
      };
      const bases = readBases(view, table);
      for await (const [found, occasion] of changedRows(snapshot, inspected, bases, waiting)) {
        await this.#add(view, table, found, occasion);
        if (this.#backlog.size > context.limits.backlogKeys) return undefined;
      }
    }
    const positions = dictionary(all.map(({ table, position }) => [table.id, position]));
    return new Survey(ledger, this.#backlog, { ...this.#seen, positions, ticket: view.ticket });
  }

  /** Under the lock: the next piece, as of this snapshot. `all` is how the tables stand against the ledger. */
  async nextPiece(
    session: ApplySession,
    snapshot: Snapshot,
    all: readonly BranchTable[],
    retries: Retries,
    ticket: number,
  ): Promise<UpPiece | undefined> {
    const view = { ...session, snapshot, reader: session.transaction, resting: retries.resting, ticket };
    const survey = await this.updated(view, session.ledger);
    if (!survey) return undefined;
    const backlog = this.#backlog;
    const required: Unsent[] = [];
    for (const inspected of all) {
      const takenBack = retries.takesAll ? await this.#takenBack(session, inspected.table) : [];
      const keys = [...takenBack, ...(await retries.keysOf(inspected.table))];
      for await (const found of rowsWith(snapshot, inspected, keys)) {
        await this.#add(view, inspected.table, found, "ask");
        required.push(...found.flatMap(([key]) => backlog.get(changeName(inspected.table, key)) ?? []));
      }
    }
    // Finding changes of key reads all of a table's log since the first piece. Every such change leaves a key without a
    // row, so only tables with such a key are read.
    const mayRekey = new Set<string>();
    for (const { sighting } of backlog.values()) if (sighting.gone) mayRekey.add(sighting.table);
    for (const inspected of all) {
      const { table } = inspected;
      for (const key of await survivingKeys(session, table)) {
        const survivor = backlog.get(changeName(table, key));
        if (survivor) required.push(survivor);
      }
      const unsent = await unsentHalves(session, table);
      if (unsent.length > 0) mayRekey.add(table.id);
      const moved = mayRekey.has(table.id) ? await this.#tieKeyChanges(snapshot, inspected) : [];
      // A row whose change of key the hub has yet to take may have changed its key again.
      if (unsent.length > 0)
        required.push(...moved, ...unsent.flatMap((key) => backlog.get(changeName(table, key)) ?? []));
    }

    const present = required.flatMap(({ name }) => backlog.get(name) ?? []);
    // A declined batch that took on a further piece each time would grow slower, and so likelier to be declined again.
    const wasDeclined = branchOf(session.ledger).whole;
    const piece = backlog.choose(session.context.limits.pieceRows, present, wasDeclined);
    const byTable = groupBy([...piece], ({ sighting }) => sighting.table);
    const isLeft = (row: Unsent | undefined): boolean => row !== undefined && !piece.has(row);
    let servesSync = true;
    for (const row of backlog.values()) servesSync &&= row.sighting.ticket >= ticket || !isLeft(row);
    return {
      last: piece.size === backlog.size,
      servesSync,
      passesOverResting: this.#seen.passesOverResting,
      selectionOf: (inspected) => ({
        rows: rowsOf(snapshot, inspected, byTable.get(inspected.table.id) ?? []),
        mayRekey: mayRekey.has(inspected.table.id),
        postpones: (key) => isLeft(backlog.get(changeName(inspected.table, key))),
      }),
      rest: (ledger) => {
        backlog.remove(piece);
        return new Survey(ledger, backlog, survey.#seen);
      },
    };
  }

  async #add(view: View, table: TargetTable, found: readonly Found[], occasion: Occasion): Promise<void> {
    const { context, target } = view;
    const same = comparer(context, table);
    const [likenesses, sightingOf] = [likenessesOf(table), sightingsIn(table.id)];
    const bases = await readBases(view, table).get(found.map(([key]) => key));
    for (const [i, [key, row]] of found.entries()) {
      const [stored, local] = [bases[i], row && abridged(table.linked, row)];
      const agreed = agreedOf(table, stored);
      const base = agreed && baseRow(table, same, agreed, local);
      const isAdopted = base ? awaitsAdoption(stored) : local && occasion === "scanned" && hasRunningTotals(table);
      const isUnsent = isAdopted || isEdited(same, { base, local }) || (base && !identical(stored?.key, key));
      // A resting row goes even if its edit has been undone, so that it is held no longer.
      const rests = occasion !== "ask" && view.resting.withKey(table, key).length > 0;
      if (rests ? this.#seen.passesOverResting : !isUnsent) continue;
      const name = changeName(table, key);
      const known = this.#backlog.get(name)?.sighting;
      // What the log has said of a key outweighs what a later look makes of it.
      const first = known?.gone === !row && occasion !== "logged" ? known.occasion : occasion;
      const ties = tiesOf(target, table, base, local);
      // The hub adds to an adopted total only the rows that come with it.
      if (isAdopted) tieAdopted(ties, table);
      tieHandover(ties, table, likenesses, base, local);
      const sighting = sightingOf(!row, first, known?.ticket ?? this.#seen.ticket);
      this.#backlog.add({ name, weight: weightOf(context.limits, row), sighting }, ties);
    }
  }

  /**
   * The withheld edits that this piece must have: those that the log will not show again, and the held ones, since the
   * hub's acknowledgement replaces the list of those. Other withheld edits wait for a later piece.
   */
  async #takenBack(session: ApplySession, table: TargetTable): Promise<TargetKey[]> {
    const pages: TargetKey[][] = [];
    for await (const here of withheldKeys(session, table)) {
      const held = session.ledger.held ? await areHeld(session, table, here) : [];
      pages.push(
        here.filter(
          (key, i) => held[i] || (this.#backlog.get(changeName(table, key))?.sighting.occasion ?? "ask") === "ask",
        ),
      );
    }
    return pages.flat();
  }

  async #tieKeyChanges(snapshot: Snapshot, inspected: BranchTable): Promise<Unsent[]> {
    const { table, tracked } = inspected;
    const moved: Unsent[] = [];
    for (const [from, to] of isLogged(inspected) ? await snapshot.rekeyed(tracked) : []) {
      const halves = [from, to].flatMap((key) => this.#backlog.get(changeName(table, key)) ?? []);
      moved.push(...halves);
      if (halves.length === 2) this.#backlog.tie(halves, movedTag(changeName(table, to)));
    }
    return moved;
  }
}

/** Yields the rows of a piece. Keys without a row come last, since a row may have such a key in another spelling. */
async function* rowsOf(snapshot: Snapshot, inspected: BranchTable, rows: readonly Unsent[]): Sightings {
  for (const gone of [false, true]) {
    const some = rows.filter((row) => row.sighting.gone === gone);
    for (const [occasion, alike] of groupBy(some, (row) => row.sighting.occasion)) {
      const keys = alike.map(keyOfUnsent);
      for await (const found of rowsWith(snapshot, inspected, keys)) yield [found, occasion];
    }
  }
}

/** A survey is kept in memory from one piece to the next. */
const kept = new WeakMap<Context["cache"], Survey | undefined>();

export function keepSurvey({ cache }: Context, survey: Survey | undefined): void {
  kept.set(cache, survey);
}

/**
 * The log does not say how large its rows are, so a survey is made once the changes exceed this share of a piece's
 * rows.
 */
const SHARE_OF_PIECE = 0.1;

export function needsSurvey({ limits }: Context, tables: readonly BranchTable[]): boolean {
  const logged = tables.reduce((sum, { changed }) => sum + changed, 0);
  return tables.some(({ look }) => look === "all") || logged > limits.pieceRows * SHARE_OF_PIECE;
}

/** Takes no lock. Undefined where the changes are few, or too many to list. */
export async function surveyIfLarge(
  view: Omit<View, "reader">,
  ledger: Ledger,
  tables: readonly BranchTable[],
): Promise<Survey | undefined> {
  const { context, database } = view;
  const known = kept.get(context.cache);
  if (!needsSurvey(context, tables)) return undefined;
  const survey = known?.holdsFor(ledger) ? known : new Survey(ledger);
  // The bases are read on a second connection, since the first is busy while it streams the rows.
  return database.read((reader) => survey.updated({ ...view, reader }, ledger));
}
