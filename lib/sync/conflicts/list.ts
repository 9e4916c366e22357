/** Reads one database's open conflicts, each beside the row that stands there now. */
import { collect, groupBy } from "../../model/chunks.ts";
import type { Cells, Conflict, ConflictQuery } from "../../model/conflicts.ts";
import type { Reader } from "../../model/database.ts";
import { Refused } from "../../model/errors.ts";
import { cutShort } from "../../model/history.ts";
import type { Direction } from "../../model/storage.ts";
import { keyText, textOrNull } from "../../model/values.ts";
import { ONLY_COPY } from "../apply/copies.ts";
import { type Context, endsOf } from "../journal/context.ts";
import { type Base, readBases } from "../replica/bases.ts";
import { isoTime, type Values } from "../replica/kept.ts";
import { asTargetKey } from "../replica/keys.ts";
import type { Target, TargetTable } from "../schema/target-table.ts";
import { OUTSIDE } from "../twoway/hub/table.ts";
import { sliceOf } from "../twoway/slices/grants.ts";
import {
  actionsFor,
  binderOf,
  disputedColumns,
  goneColumns,
  type OpenRow,
  openRows,
  shortId,
  withId,
} from "./open-rows.ts";
import { listedId, type Present, presentBeside } from "./present.ts";

const LONGEST_VALUE = 500;

interface ListOptions extends ConflictQuery {
  /** The link's other end will read the list, so it must hold no values from outside the link's `where`. */
  readonly shared?: boolean;
}

export async function listHere(context: Context, direction: Direction, query: ListOptions): Promise<Conflict[]> {
  const { link } = context;
  const database = await context.database(endsOf(link, direction).target.name);
  const bind = await binderOf(context, direction, database);
  return database.readCommitted(async (reader) => {
    const wanted = query.ids ? withId(query.ids) : () => true;
    const rows = await openRows({ context, database, reader }, wanted, query.limit);
    // A table that no longer fits the link must not hide what was kept.
    const target = await bind(reader).catch((error) => (error instanceof Refused ? undefined : Promise.reject(error)));
    const present = target
      ? await presentBeside({ context, database, reader, target }, rows)
      : new Map<OpenRow, Present>();
    const bases = new Map<OpenRow, Values | null>();
    const held = rows.filter(({ reason }) => reason === "held");
    for (const [id, some] of groupBy(held, ({ table }) => table)) {
      const table = target?.byId.get(id);
      if (!table) continue;
      const stored = await readBases({ context, database, reader }, table).get(some.map(({ key }) => asTargetKey(key)));
      for (const [i, row] of some.entries()) bases.set(row, lastAgreed(stored[i]));
    }
    const shown = query.shared && direction === "up" && target ? await insideSlice(reader, target, rows) : undefined;
    return rows.map((row) => {
      const conflict = describe(context, row, target?.byId.get(row.table), present.get(row), bases.get(row));
      if (!query.shared) return conflict;
      // Only the key may leave the branch, of a new row outside the slice or of one that no link carries.
      if (row.detail === OUTSIDE || row.detail.endsWith(ONLY_COPY))
        return { ...conflict, base: undefined, loser: undefined };
      // A branch's edit may have met a row that had already moved to another branch.
      if (direction === "main" || shown?.has(row)) return conflict;
      const hidden = (cells?: Cells | null): null | undefined => (cells === null ? null : undefined);
      const loser = conflict.site === link.from.name ? hidden(conflict.loser) : conflict.loser;
      // A versioned id has a digest of the row's values, so the short one is listed.
      return { ...conflict, id: shortId(row), winner: hidden(conflict.winner), current: undefined, loser };
    });
  });
}

/** The conflicts whose rows the branch may read now. It may still write some rows that it may not read. */
async function insideSlice(
  reader: Reader,
  target: Target,
  rows: readonly OpenRow[],
): Promise<Set<OpenRow | undefined>> {
  const inside = new Set<OpenRow | undefined>();
  for (const [id, all] of groupBy(rows, ({ table }) => table)) {
    const table = target.byId.get(id);
    if (table && !table.where) for (const row of all) inside.add(row);
    if (!table?.where) continue;
    const some = all.filter(({ key }) => key.length === table.keyNames.length);
    const projection = { ...table.keyProjection, columns: [], where: sliceOf(table.where) };
    const keys = some.map(({ key }) => key);
    for (const [i] of await collect(reader.lookup(projection, keys))) inside.add(some[i]);
  }
  return inside;
}

/** While a held row is being tried again, its base is the row as it was sent. */
const lastAgreed = (base?: Base): Values | null => (base?.sent === undefined ? base?.values : base.before) ?? null;

function describe(
  { link }: Context,
  row: OpenRow,
  table?: TargetTable,
  present?: Present,
  base = row.contest?.base,
): Conflict {
  const { reason: kind, contest } = row;
  const lacksColumn = table !== undefined && goneColumns(table, row).length > 0;
  return {
    id: listedId(row, present),
    link: link.name,
    kind,
    table: row.table,
    key: keyText(row.key),
    at: isoTime(row.at),
    // The explanation was written to stand beside the loser alone, in `history`.
    cause: row.detail.replace(/; this is what (\S+) had, and lost\./, ", and $1 lost."),
    site: { conflict: contest?.site, held: link.to.name, parked: link.from.name }[kind],
    base: cellsOf(base),
    winner: cellsOf(contest ? contest.winner : present?.values),
    loser: cellsOf(row.values),
    current: present?.changedSince ? cellsOf(present.values) : undefined,
    columns: disputedColumns(row),
    actions: actionsFor(link, kind).filter((action) => action !== "restore" || !lacksColumn),
  };
}

function cellsOf(values: Values | null | undefined): Cells | null | undefined {
  return (
    values &&
    Object.fromEntries(
      Object.entries(values).map(([name, value]) => [name, cutShort(textOrNull(value), LONGEST_VALUE)]),
    )
  );
}
