/** Takes a large batch of the hub's changes in pieces, so that the branch's application can write between them. */
import { collect, groupBy, slices } from "../../../model/chunks.ts";
import { BUSY } from "../../../model/database.ts";
import { type Key, pick, type Row } from "../../../model/values.ts";
import { keyChanges } from "../../apply/key-changes.ts";
import type { Piece, Pieces } from "../../apply/receiver.ts";
import type { ApplySession } from "../../apply/session.ts";
import type { Context } from "../../journal/context.ts";
import type { Manifest, Part, Section } from "../../protocol/batch.ts";
import { presentRows } from "../../replica/table.ts";
import type { TargetTable } from "../../schema/target-table.ts";
import { Backlog, type Change } from "./backlog.ts";
import { mayEndReload, Sweep } from "./sweep.ts";
import { changeName, movedTag, tiesNeedRow, tiesOf, weightOf } from "./ties.ts";

/** The streams whose rows are divided among the pieces by key. Any other stream goes whole with the first piece. */
const DEALT = ["upserts", "deletes"] as const;

/** One part of a stream in `DEALT`. */
interface Source {
  readonly section: Section;
  readonly stream: (typeof DEALT)[number];
  readonly part: Part;
}

interface HubChange extends Change {
  /** Where the batch has this row: among the changes, in the acknowledgement of the branch's batch, or in both. */
  readonly places: readonly (readonly [Source, number])[];
}

export function inPieces(context: Context, manifest: Manifest): Pieces | undefined {
  const batch = rowsInPieces(context, manifest);
  return mayEndReload(manifest) ? new Sweep(manifest, batch) : batch;
}

/** Undefined for a batch that is small, or that must be taken whole. Pages are cut to size where they are read. */
function rowsInPieces({ limits }: Context, manifest: Manifest): Pieces | undefined {
  const { rows, start, sections } = manifest;
  const changes = sections.filter(({ reason, page }) => reason !== "ack" && !page);
  const blobs = changes.flatMap(({ parts }) => parts.upserts ?? []).filter((part) => "blob" in part).length;
  const isLarge = rows > limits.pieceRows || blobs * limits.partBytes > limits.pieceBytes;
  if (!isLarge || rows > limits.backlogKeys || changes.length === 0) return undefined;
  // Pages go last, so no change may refer to a row that only a page brings. That holds for a verification, and for the
  // reload of a table whose changes are in the batch as well.
  const mayComeLast = ({ table, page }: Section): boolean =>
    !page || page.purpose === "verify" || (page.purpose === "reload" && changes.some((other) => other.table === table));
  return !start && sections.every(mayComeLast) ? new HubBatch(manifest) : undefined;
}

const withoutAcknowledgement = (manifest: Manifest): Manifest => ({
  ...manifest,
  sections: manifest.sections.filter(({ reason }) => reason !== "ack"),
  ack: undefined,
  declined: undefined,
});

/**
 * The first transactions only read the branch's rows, to learn what the changes replace. A piece that is merged again
 * after a crash changes nothing, since its rows equal their bases by then. Only the acknowledgement must not be taken
 * twice. The acknowledgement goes with the first piece, and any pages make a last piece of their own.
 */
class HubBatch implements Pieces {
  readonly manifest: Manifest;
  readonly #backlog = new Backlog<HubChange>();
  readonly #sources: Source[];
  /**
   * The last piece that this process knows of, which the ledger must still name. Unset until the ledger has been read.
   */
  #begun?: { readonly piece?: string };
  /** How far `#look` has read: an index into `#sources`, and a row of that source. */
  #source = 0;
  #row = 0;

  constructor(manifest: Manifest) {
    this.manifest = manifest;
    this.#sources = manifest.sections.flatMap((section) =>
      DEALT.flatMap((stream) =>
        ((!section.page && section.parts[stream]) || []).map((part) => ({ section, stream, part })),
      ),
    );
  }

  async next(session: ApplySession): Promise<Piece | typeof BUSY> {
    const { context, ledger } = session;
    // Another process is taking the same batch, or the branch has been restored and lacks pieces that have gone.
    if (this.#begun && this.#begun.piece !== ledger.begun?.piece) return BUSY;
    this.#begun = { piece: ledger.begun?.piece };

    const { batch, revision } = this.manifest;
    const isFirst = ledger.begun?.batch !== batch.id;
    const rest = isFirst ? this.manifest : withoutAcknowledgement(this.manifest);
    const followsRestore = (batch.restored ?? 0) > (ledger.applied?.number ?? 0);
    const isLoading = Object.values(ledger.scans).some(({ purpose }) => purpose !== "verify");
    if (revision !== ledger.revision || ledger.unfollowed || followsRestore || isLoading)
      return { manifest: rest, last: true };
    if (!(await this.#look(session))) return { last: false };

    const pages = rest.sections.filter(({ page }) => page);
    if (this.#backlog.size === 0 && !isFirst) return { manifest: { ...rest, sections: pages }, last: true };

    const isAcknowledgement = ({ places }: HubChange): boolean =>
      places.some(([{ section }]) => section.reason === "ack");
    const piece = this.#backlog.choose(
      context.limits.pieceRows,
      isFirst ? [...this.#backlog.values()].filter(isAcknowledgement) : [],
    );
    const manifest = { ...rest, verification: undefined, sections: await this.#sectionsOf(session, piece, isFirst) };
    const begun = { batch: batch.id, piece: context.newId() };
    ledger.begun = begun;
    session.afterCommit(async () => {
      this.#backlog.remove(piece);
      this.#begun = begun;
    });
    return { manifest, last: piece.size === this.#backlog.size && pages.length === 0 && !rest.verification };
  }

  /** Adds more of the batch to the backlog. Returns true if the whole batch was in the backlog already. */
  async #look(session: ApplySession): Promise<boolean> {
    const { limits, journal } = session.context;
    if (this.#source === this.#sources.length) return true;
    for (let left = limits.pieceRows; left > 0 && this.#source < this.#sources.length; ) {
      const source = this.#sources[this.#source] as Source;
      const table = session.target.byId.get(source.section.table);
      const rows = await collect(journal.read([source.part]));
      const [some = []] = slices(rows.slice(this.#row), Math.ceil(left));
      if (table) await this.#add(session, table, source, some);
      left -= some.reduce((sum, row) => sum + weightOf(limits, row), 0);
      this.#row += some.length;
      if (this.#row === rows.length) [this.#source, this.#row] = [this.#source + 1, 0];
    }
    return false;
  }

  async #add(session: ApplySession, table: TargetTable, source: Source, rows: readonly Row[]): Promise<void> {
    const { section, stream } = source;
    const keys = stream === "deletes" ? rows : rows.map(table.keyPicker(section.columns));
    const positions = table.columnNames.map((name) => section.columns.indexOf(name));
    const moves = new Map<string, string>();
    for (const [from, to] of await this.#keyChanges(session, table))
      moves.set(changeName(table, from), changeName(table, to)).set(changeName(table, to), changeName(table, to));

    const hasDeletes = this.#sources.some(
      (other) => other.stream === "deletes" && other.section.table === section.table,
    );
    const replaced =
      hasDeletes || tiesNeedRow(session.target, table)
        ? presentRows(session, table, keys, { bounded: true })
        : [rows.map((row, i): [number, Row] => [i, pick(row, positions)])];
    for await (const found of replaced) {
      for (const [i, before] of found) {
        const name = changeName(table, keys[i] as Key);
        const after = stream === "upserts" ? pick(rows[i] as Row, positions) : undefined;
        const ties = tiesOf(session.target, table, before, after);
        const moved = moves.get(name);
        const others = this.#backlog.get(name)?.places.filter(([other]) => other !== source) ?? [];
        const weight = weightOf(session.context.limits, after ?? before);
        const change: HubChange = { name, weight, places: [...others, [source, this.#row + i]] };
        this.#backlog.add(change, ties);
        if (moved) this.#backlog.tie([change], movedTag(moved));
      }
    }
  }

  async #keyChanges({ context }: ApplySession, table: TargetTable): Promise<(readonly [Key, Key])[]> {
    const parts = this.manifest.sections.flatMap(({ table: id, reason, parts }) =>
      id === table.id && reason !== "ack" ? (parts.rekeyed ?? []) : [],
    );
    return keyChanges(table, await collect(context.journal.read(parts)));
  }

  async #sectionsOf(session: ApplySession, piece: ReadonlySet<HubChange>, isFirst: boolean): Promise<Section[]> {
    const places = groupBy(
      [...piece].flatMap(({ places }) => places),
      ([source]) => source,
    );
    const names = new Set([...piece].map(({ name }) => name));
    const sections: Section[] = [];
    for (const section of this.manifest.sections.filter(({ page }) => !page)) {
      const table = session.target.byId.get(section.table);
      if (section.reason === "ack" || !table) {
        if (isFirst) sections.push(section);
        continue;
      }
      const { upserts, deletes, rekeyed, ...others } = section.parts;
      const parts: Section["parts"] = isFirst ? others : {};
      for (const source of this.#sources) {
        const wanted = source.section === section ? places.get(source) : undefined;
        if (!wanted) continue;
        const all = await collect(session.context.journal.read([source.part]));
        const rows = wanted.toSorted(([, a], [, b]) => a - b).map(([, i]) => all[i] as Row);
        parts[source.stream] = [...(parts[source.stream] ?? []), { rows }];
      }
      const moved = rekeyed ? await this.#keyChanges(session, table) : [];
      const pairs = moved.filter(([, to]) => names.has(changeName(table, to))).map((change) => change.flat());
      if (pairs.length > 0) parts.rekeyed = [{ rows: pairs }];
      if (Object.keys(parts).length > 0) sections.push({ ...section, parts });
    }
    return sections;
  }
}
