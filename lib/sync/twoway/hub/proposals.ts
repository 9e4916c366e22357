/** Puts a branch's edits into the hub's terms, each beside the hub's row. */
import { collect } from "../../../model/chunks.ts";
import { Refused } from "../../../model/errors.ts";
import { identical, type Key, type Row, type Value } from "../../../model/values.ts";
import type { ApplySession } from "../../apply/session.ts";
import { isProvisional } from "../../protocol/ids.ts";
import { presentAmong, presentRows } from "../../replica/table.ts";
import type { TargetTable } from "../../schema/target-table.ts";
import type { AdditiveColumn } from "../additive/columns.ts";
import { comparer, isBackfilled } from "../bases.ts";
import type { Edit, EditsPart } from "../edits.ts";
import { expandedEdit } from "../large-values.ts";
import { sliceOf } from "../slices/grants.ts";

/** One edit beside the hub's row. Its rows have the link's present columns, and the ids that the branch sent. */
export interface Proposal {
  readonly edit: Edit;
  readonly key: Key;
  readonly base?: Row;
  readonly row?: Row;
  readonly hub?: Row;
  /** The hub has the key, outside the link's `where`. */
  readonly hidden: boolean;
  /** The row is new, and the hub will assign its id. */
  readonly isNew: boolean;
  /** The positions of the columns that are newer than the base. */
  readonly unknown: readonly number[];
  /** The positions of the columns that the branch does not have yet. */
  readonly unsent: readonly number[];
  /** The columns whose changes add to the hub's. */
  readonly additive?: readonly AdditiveColumn[];
}

/** Reads the hub's rows under a lock, a bounded number at a time. */
export async function* proposalsOf(
  session: ApplySession,
  table: TargetTable,
  { columns: sent, edits }: EditsPart,
): AsyncIterable<Proposal[]> {
  const columns = table.columnNames;
  const same = comparer(session.context, table);
  const keyOf = table.keyPicker(columns);
  const places = columns.map((name) => sent.indexOf(name));
  const unsent = [...places.keys()].filter((i) => places[i] === -1);
  const [roundKey, roundRow] = [rounder(session, table, table.keyNames), rounder(session, table, sent)];
  const keys = edits.map(({ key }) => roundKey(key));
  const hasNewId = ({ key: [id = null], base }: Edit): boolean => table.linked.ownIds && !base && isProvisional(id);
  if (table.linked.matchOn)
    await session.ids.recognise(
      table,
      sent,
      edits.flatMap((edit) => (hasNewId(edit) && edit.row ? [edit.row] : [])),
    );
  const recognises = session.target.tables.some(({ linked }) => linked.matchOn);
  const isAsSent = !recognises && identical(sent, columns);

  for await (const reached of presentRows(session, table, keys, { lock: true })) {
    const found = await withoutStrangers(session, table, keys, reached);
    const some = found.map(([position]) => edits[position] as Edit);
    const translated = recognises
      ? await session.ids.toTarget(
          table,
          sent,
          some.map(({ row = [] }) => row),
        )
      : [];
    const missing = found.map(([position, present], n) =>
      present || hasNewId(some[n] as Edit) ? undefined : keys[position],
    );
    const hidden = table.linked.where && (await presentAmong(session, table, missing, { where: undefined }));

    yield found.map(([position, present], n): Proposal => {
      const [edit, key = []] = [some[n] as Edit, keys[position]];
      // Most edits are of a row that both sides have, in the same columns and ids.
      if (isAsSent && present && edit.base && !edit.unknown) {
        const [base, row] = expandedEdit(roundRow(edit.base), edit.row && roundRow(edit.row), present);
        return { edit, key, base, unknown: [], unsent, row, hub: present, hidden: false, isNew: false };
      }
      const asSent = (i: number): Value => edit.row?.[places[i] ?? -1] ?? null;
      const asMapped = (i: number): Value | undefined => translated[n]?.[places[i] ?? -1];
      // `matchOn` has found that the branch's provisional id stands for a row that the hub already has.
      const isRecognised = (i: number): boolean => !identical(asMapped(i) ?? asSent(i), asSent(i));
      const isNew = hasNewId(edit) && !isRecognised(columns.indexOf(table.keyNames[0] ?? ""));
      const inSentIds = present?.map((value, i) =>
        isRecognised(i) && same(i, value, asMapped(i)) ? asSent(i) : value,
      );
      // The hub's collation may find a row by a key that is not its own. The batch may be about to delete that row.
      const isAnother = inSentIds && !edit.base && table.identify(keyOf(inSentIds)) !== table.identify(key);
      const hub = isNew || isAnother ? undefined : inSentIds;

      // A column that the branch has yet to be set up with counts as unedited.
      const widen = (values?: Row): Row | undefined =>
        values && places.map((place, i) => (place < 0 ? hub?.[i] : values[place]) ?? null);
      const sentRow = widen(edit.row && roundRow(edit.row))?.map((value, i) =>
        // An insert does not respell the key of a row that the hub has.
        hub && !edit.base && !edit.twin && table.keyNames.includes(columns[i] ?? "") ? (hub[i] ?? null) : value,
      );
      // The hub's backfill of a new column is no change that the branch's could conflict with.
      const sentBase = widen(edit.base && roundRow(edit.base))?.map((value, i) => {
        // A delete would take with it a value that the hub has put into a column which the branch has never seen.
        const column = table.columnAt(i);
        if (!edit.row && unsent.includes(i) && !isBackfilled(same, i, column, value))
          return column?.defaultValue ?? null;
        const competes =
          hub && edit.unknown?.includes(places[i] ?? -1) && !(sentRow && identical(value, sentRow[i] ?? null));
        return competes && isBackfilled(same, i, column, hub[i]) ? (hub[i] ?? null) : value;
      });
      const [base, row] = expandedEdit(sentBase, sentRow, hub);
      const unknown = edit.unknown?.map((place) => places.indexOf(place)) ?? [];
      return { edit, key, base, unknown, unsent, row, hub, hidden: hidden?.has(n) === true, isNew };
    });
  }
}

/** Rounds a SQLite branch's numbers and times as the hub's columns would, since SQLite stores them as given. */
function rounder({ database, context }: ApplySession, table: TargetTable, names: readonly string[]): (row: Row) => Row {
  if (context.link.to.engine.enforcesTypes) return (row) => row;
  const types = names.map((name) => table.column(name)?.type);
  return (row) => row.map((value, i) => (types[i] ? database.types.rounded(types[i], value) : value));
}

/**
 * Hides the rows that other sites have added under a parent since it left this branch's slice. The branch was never
 * given those rows.
 */
async function withoutStrangers(
  session: ApplySession,
  table: TargetTable,
  keys: readonly Key[],
  found: readonly [number, Row | undefined][],
): Promise<readonly [number, Row | undefined][]> {
  if (!table.where?.parent) return found;
  const present = found.map(([position, row]) => row && keys[position]);
  const where = { ...sliceOf(table.where), orSeen: table.where.orSeen };
  const own = await presentAmong(session, table, present, { where });
  return found.map(([position, row], i) => [position, own.has(i) ? row : undefined]);
}

/** Refuses a row that refers to a provisional id whose row the hub does not have, even where no foreign key would. */
export async function refuseProvisional(
  session: ApplySession,
  table: TargetTable,
  columns: readonly string[],
  rows: readonly Row[],
): Promise<void> {
  for (const [column, id] of table.references) {
    const [root, position] = [session.target.byId.get(id), columns.indexOf(column)];
    if (!root || (root === table && column === table.keyNames[0])) continue;
    const keys = [...new Set(rows.map((row) => row[position] ?? null).filter(isProvisional))].map((value) => [value]);
    const found = await collect(session.transaction.lookup({ ...root.keyProjection, where: undefined }, keys));
    if (found.length < keys.length)
      throw Refused.row(`It refers to a row of ${id} that the hub does not have.`, "reference");
  }
}
