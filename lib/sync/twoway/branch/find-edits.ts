/** Compares a branch's rows with their bases, and turns the differences into edits. */

import { collect } from "../../../model/chunks.ts";
import { identical, isTooLarge, type Row } from "../../../model/values.ts";
import type { ApplySession } from "../../apply/session.ts";
import { isProvisional } from "../../protocol/ids.ts";
import { awaitsAdoption, type Base, basesOf } from "../../replica/bases.ts";
import { byColumn } from "../../replica/kept.ts";
import { type TargetKey, targetKeyOf } from "../../replica/keys.ts";
import { keep, keptRow } from "../../replica/set-aside.ts";
import { withIdsOf } from "../../replica/table.ts";
import type { TargetTable } from "../../schema/target-table.ts";
import { agreedOf, baseRow, comparer, isEdited, misplacedOf, withAgreedValues, withoutFormerValues } from "../bases.ts";
import type { Edit } from "../edits.ts";
import { abridged, isDigest, withoutLargeValues } from "../large-values.ts";
import { isShared, orphansAmong, outsideFilter, stillReferred } from "../slices/filter.ts";

/**
 * Why a key is being compared with its base. `logged`: the log names it. `scanned`: the log is no evidence of what
 * happened to it. `ask`: the key is sent even if unedited. `recover`: a missing row is fetched from the hub, not sent
 * as a delete. `recover in doubt`: the same, and a conflict records that this may undo a real delete.
 */
export type Occasion = "logged" | "scanned" | "ask" | "recover" | "recover in doubt";

/** A key with its present row. */
export type Found = readonly [TargetKey, Row | undefined];

const DOUBTED_DELETE =
  "The row was gone from the branch after a time in which its changes were not recorded. That may have been a TRUNCATE, so the row was fetched again.";

interface Candidate {
  readonly key: TargetKey;
  readonly local?: Row;
  readonly stored?: Base;
  /** `twin`: the base belongs to another row with an equal key. `respelt`: to this row, before `abc` became `ABC`. */
  readonly relation?: "twin" | "respelt";
}

/**
 * Returns the edits in the hub's ids, and makes each one's base the row as it goes in batch `number`. `moved` identifies
 * the new keys of rows that the link had under another.
 */
export async function findEdits(
  session: ApplySession,
  table: TargetTable,
  found: readonly Found[],
  occasion: Occasion,
  number: number,
  moved: ReadonlySet<string>,
): Promise<readonly Edit[]> {
  const asked = occasion === "ask";
  const columns = table.columnNames;
  const same = comparer(session.context, table);
  const changed = (await withBases(session, table, found))
    .map(({ key, local: whole, stored, relation }) => {
      const agreed = relation === "twin" ? undefined : agreedOf(table, stored);
      const local = whole && abridged(table.linked, whole);
      return { key, stored, relation, whole, local, agreed, base: agreed && baseRow(table, same, agreed, local) };
    })
    .filter(
      (one) =>
        one.relation === "twin" ||
        (one.stored?.sent !== number &&
          (asked || one.relation || one.stored?.deleted || awaitsAdoption(one.stored) || isEdited(same, one))),
    );
  const foreign = await outsideFilter(
    session,
    table,
    changed.filter(({ key, base, local }) => local && !base && !moved.has(table.identify(key))).map(({ key }) => key),
  );
  const holdsForeign = (asked || occasion === "logged") && foreign.size > 0 && !isShared(session, table);
  const orphans = await orphansAmong(
    session,
    table,
    changed.flatMap(({ key, local }) => (local && !foreign.has(key) ? [local] : [])),
  );

  const referred = await stillReferred(
    session,
    table,
    changed.flatMap(({ base, local }) => (base && !local ? [base] : [])),
  );

  const edits: Edit[] = [];
  const bases = new Map<string, Base>();
  for (const { key, local, whole, stored, relation, agreed, base } of changed) {
    const name = table.identify(key);
    const earlier = bases.get(name);
    if (earlier && (!local || identical(earlier.key, key))) continue;
    // A new row that was deleted while in flight was logged under its temporary id, but is a true delete.
    const deletedInFlight = stored?.sent !== undefined && !stored.before;
    const orphan = (local ? orphans.has(local) : base && referred.has(base)) || undefined;
    let edit: Edit;
    if (foreign.has(key)) {
      if (!holdsForeign && !asked) continue;
      edit = { key, outside: holdsForeign || undefined };
    } else if (relation === "twin" || earlier?.values) edit = { key, row: whole, twin: true, orphan };
    else if (occasion.startsWith("recover") && !local && !deletedInFlight && !stored?.deleted) edit = { key };
    else {
      // An unedited column is sent exactly as the base has it, so the hub can find the edits by exact comparison.
      const row = local?.map((value, i) => (base && same(i, value, base[i]) ? (base[i] ?? null) : value));
      const inferred = (base && !local && occasion !== "logged" && !deletedInFlight) || undefined;
      edit = { key, base, row, orphan, inferred, unknown: agreed?.unknown.length ? agreed.unknown : undefined };
    }
    if (whole && isTooLarge(whole, table.rowBytes) && edit.row && isEdited(same, { base, local }))
      edit = withoutLargeValues(edit, session.context.limits);
    const leavesOut = (i: number): boolean => base?.[i] === edit.row?.[i] && !session.ledger.branch?.whole;
    const row = edit.row?.map((value, i) => (isDigest(value) && !leavesOut(i) ? (whole?.[i] ?? null) : value));
    const emptied = (cells?: Row): Row | undefined => cells && withoutFormerValues(table, same, agreed, cells);
    const adopted = edit.row && awaitsAdoption(stored);
    const [{ drifted, hubTotals } = {}, misplaced] = [stored, misplacedOf(table, stored)];
    // A spread that adds properties takes several times as long.
    const added = { adopted, drifted, hubTotals, base: emptied(edit.base), row: emptied(row) };
    edits.push(withAgreedValues(table, Object.assign({}, edit, added), misplaced));
    if (edit.twin || relation === "twin") continue;
    const values = edit.row ? byColumn(columns, edit.row) : null;
    bases.set(name, {
      key,
      values,
      former: agreed?.former,
      adopted,
      drifted,
      misplaced,
      hubTotals: edit.base && hubTotals,
      sent: number,
      before: edit.base ? stored?.values : null,
    });
  }
  const write = changed.every(({ stored }) => stored) ? "replace" : "put";
  // guard: base as sent
  await basesOf(session, table)[write]([...bases.values()]);

  const sent = await withIdsOf("source", session, table, edits, ["base", "row"]);
  if (occasion === "recover in doubt") {
    const recovered = sent.filter(({ base, row }) => !base && !row);
    await keep(
      session,
      recovered.map(({ key }) => keptRow(table, "conflict", DOUBTED_DELETE, key, columns)),
    );
  }
  return sent;
}

export const isNumberedByHub = ({ linked }: TargetTable, { key: [id = null], base, row }: Edit): boolean =>
  linked.ownIds && !base && row !== undefined && isProvisional(id);

/** Finds each row's base. Keys that the hub treats as equal share one base, although the branch may tell them apart. */
async function withBases(session: ApplySession, table: TargetTable, found: readonly Found[]): Promise<Candidate[]> {
  const columns = table.columnNames;
  const keyOf = targetKeyOf(table);
  const stored = await basesOf(session, table).get(found.map(([key]) => key));
  const candidates = found.map(([key, local], i): Candidate => ({ key, local, stored: stored[i] }));
  const doubtful = [...candidates.entries()].filter(
    ([, { key, stored }]) => stored?.values && !identical(stored.key, key),
  );
  if (doubtful.length === 0) return candidates;

  const owners = new Map(
    await collect(
      session.transaction.lookup(
        table.project(columns).projection,
        doubtful.map(([, { stored }]) => stored?.key ?? []),
      ),
    ),
  );
  for (const [n, [i, candidate]] of doubtful.entries()) {
    const owner = owners.get(n);
    if (!owner) candidates[i] = { ...candidate, relation: candidate.local && "respelt" };
    else if (!candidate.local) candidates[i] = { ...candidate, key: keyOf(owner), local: owner };
    else if (!identical(keyOf(owner), candidate.key)) candidates[i] = { ...candidate, relation: "twin" };
  }
  return candidates;
}
