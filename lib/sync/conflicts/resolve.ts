/** Closes conflicts in a database that this process serves, and brings the link's counts down. */
import { bareId, type Conflict, changedUnseen, type Resolution, type Resolved } from "../../model/conflicts.ts";
import { BUSY } from "../../model/database.ts";
import { BadInput, type Refused } from "../../model/errors.ts";
import { formatName } from "../../model/names.ts";
import type { Direction } from "../../model/storage.ts";
import { keyText } from "../../model/values.ts";
import { withRetries } from "../apply/recovery/retries.ts";
import { openSession } from "../apply/session.ts";
import { addDismissed, publishKnown } from "../compare/known.ts";
import { type Context, endsOf } from "../journal/context.ts";
import type { KeptRow, Values } from "../replica/kept.ts";
import { type Ledger, ledgerName, readLedger, writeLedger } from "../replica/ledger.ts";
import { closeKept, recountConflicts } from "../replica/set-aside.ts";
import type { Target } from "../schema/target-table.ts";
import { descendantsOf } from "./families.ts";
import { actionsFor, binderOf, disputedColumns, type OpenRow, openRows, shortId, withId } from "./open-rows.ts";
import { isSeen, type Place, type Present, presentBeside } from "./present.ts";
import { type Returned, restoreLosers } from "./restore.ts";

/** The conflicts with these ids, all or none; or those that lost with these parents, as many as can be restored. */
export type Choice = { readonly ids: readonly string[] } | { readonly childrenOf: readonly Returned[] };

export interface Closed {
  readonly resolved: readonly Resolved[];
  readonly returned: readonly Returned[];
}

export async function resolveHere(
  context: Context,
  direction: Direction,
  choice: Choice,
  action: Resolution,
): Promise<Closed | typeof BUSY> {
  const { link } = context;
  const site = endsOf(link, direction).target.name;
  const name = ledgerName(link.id, direction);
  const bind = action === "restore" && (await binderOf(context, direction, await context.database(site)));

  const outcome = await withRetries(context, direction, async (attempt) => {
    const { database, transaction } = attempt;
    const here = { context, database, reader: transaction };
    const ledger = await readLedger(database, transaction, name);
    if (!ledger) return undefined;
    const target = bind && (await bind(transaction));
    const named = "ids" in choice;
    let rows = await openRows(here, named ? withId(choice.ids) : lostWith(target, choice.childrenOf));
    for (const { reason: kind, table, key } of rows)
      if (!actionsFor(link, kind).includes(action))
        throw notApplicable(context, { kind, table, key: keyText(key) }, action);

    const descendants = new Set(await descendantsOf(here, rows));
    rows.push(...descendants);

    let returned: readonly Returned[] = [];
    let written = new Map<OpenRow, Present>();
    const given = new Map(named ? choice.ids.map((id) => [bareId(id), id]) : []);
    const idOf = (row: OpenRow): string => given.get(shortId(row)) ?? shortId(row);
    if (target && rows.length > 0) {
      // Restoring a branch's loser may delete a row that is still on its way from the hub, so the restore waits.
      if (direction === "main" && (ledger.applied?.loading || ledger.branch?.inFlight)) return BUSY;
      const place = { ...here, target };
      const unseen = await unseenAmong(place, rows, idOf);
      for (const { table, key } of named ? unseen : []) throw changedUnseen({ table, key: keyText(key) });
      rows = rows.filter((row) => !unseen.has(row));
      const session = openSession(attempt, { batch: "restore", ledger, target, shared: true });
      const restoration = await restoreLosers(session, rows, named ? [] : choice.childrenOf);
      for (const [row, refusal] of named ? restoration.refused : []) throw notRestorable(link.name, site, row, refusal);
      rows = rows.filter((row) => !restoration.refused.has(row));
      returned = restoration.returned;
      written = await presentBeside(place, rows);
    }

    const result = action === "restore" ? "restored" : "dismissed";
    const writer = { ...attempt, ledger };
    await closeKept(writer, rows, result);
    const parked = rows.filter(({ reason }) => reason === "parked");
    await addDismissed(writer, parked);
    await recountConflicts(writer);
    await writeLedger(database, transaction, name, ledger);
    const resolved = rows.map(
      (row): Resolved => ({
        id: idOf(row),
        link: link.name,
        table: row.table,
        key: keyText(row.key),
        result,
        withParent: !named || descendants.has(row) || undefined,
        version: written.get(row)?.version,
      }),
    );
    return { resolved, returned, ledger };
  });
  if (outcome === BUSY) return BUSY;
  if (outcome) await reportCounts(context, direction, outcome.ledger);
  return { resolved: outcome?.resolved ?? [], returned: outcome?.returned ?? [] };
}

/** The conflicts whose rows have changed since their ids were listed. The rows stay locked, so none can change before it is written. */
async function unseenAmong(
  place: Place,
  rows: readonly OpenRow[],
  idOf: (row: OpenRow) => string,
): Promise<Set<OpenRow>> {
  const present = await presentBeside(place, rows, { lock: true });
  return new Set(rows.filter((row) => !isSeen(idOf(row), row, present.get(row))));
}

/**
 * Picks the losers that refer to one of `parents`. A loser of single columns is left out, since a missing parent was
 * not why it lost.
 */
function lostWith(target: Target | false, parents: readonly Returned[]): (row: OpenRow) => boolean {
  const textOf = (values: Values, columns: readonly string[]): string =>
    keyText(columns.map((name) => values[name] ?? null)).toLowerCase();
  const known = new Map<string, Set<string>>();
  const isParent = (table: string, columns: readonly string[], text: string): boolean => {
    const name = JSON.stringify([table, columns]);
    if (!known.has(name))
      known.set(name, new Set(parents.flatMap((row) => (row.table === table ? textOf(row.values, columns) : []))));
    return known.get(name)?.has(text) === true;
  };
  return (row) => {
    const { values, reason } = row;
    const table = target ? target.byId.get(row.table) : undefined;
    if (!table || !values || reason !== "conflict" || disputedColumns(row)) return false;
    return table.table.foreignKeys.some(({ parent, columns, parentColumns }) =>
      isParent(formatName(parent), parentColumns, textOf(values, columns)),
    );
  };
}

/**
 * Puts the ledger's new counts into the target's report. The write is conditional on the ETag, so an applier that read
 * the ledger before this change cannot overwrite the counts with its older ones.
 */
async function reportCounts(context: Context, direction: Direction, ledger: Ledger): Promise<void> {
  const { store } = context;
  for (;;) {
    const state = await store.read();
    const report = state.target(direction);
    if ((report.applied?.number ?? 0) > (ledger.applied?.number ?? 0)) return;
    const known = await publishKnown(context, ledger, report.known);
    const counts = { conflicts: ledger.conflicts, parked: ledger.parked, known };
    if (await store.swap(state.swap(`${direction} target`, { ...report, ...counts }))) return;
  }
}

export function notApplicable(
  { link: { from, to } }: Context,
  { kind, table, key }: Pick<Conflict, "kind" | "table" | "key">,
  action: Resolution,
): BadInput {
  const [origin, refuser] = kind === "held" ? [to, from] : [from, to];
  const words =
    kind === "conflict"
      ? {
          cause: "The link no longer has the loser's column, or has another in its place.",
          remedy: "Enter the value by hand where it now belongs, and dismiss the conflict.",
        }
      : {
          cause: `The row is ${kind} because ${refuser.name} refuses it, so there is nothing to ${action}.`,
          remedy: `Correct or delete it at ${origin.name}, or change ${refuser.name} to accept it. The next sync then sends it.`,
        };
  return new BadInput({ code: "cannot-resolve", table, key, ...words });
}

function notRestorable(
  link: string,
  site: string,
  { table, key, values }: KeptRow,
  { objection, problem }: Refused,
): BadInput {
  const obstacle =
    objection === "reference"
      ? values
        ? "Restore its parent's conflict first, or insert that parent"
        : "Delete the rows that refer to it"
      : objection === "unique"
        ? "Change the row that has the same unique value"
        : "Make the change by hand";
  return new BadInput({
    code: "cannot-resolve",
    table,
    key: keyText(key),
    cause: `${site} refuses the loser, so nothing was restored for ${link}. ${problem.cause}`,
    remedy: `${obstacle} at ${site}, or dismiss the conflict.`,
  });
}
