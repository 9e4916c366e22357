/**
 * Where a conflict between two versions of one row is decided. `decideAtHub` merges a branch's edit into the hub's row
 * and names the loser. `decideAtBranch` merges the hub's row back, and leaves unsent edits alone. Both are pure
 * three-way merges. Conflicts that involve other rows are decided in `hub/rejections.ts`, `hub/key-changes.ts` and
 * `hub/families.ts`.
 */

import { parseMoment, plainNumber } from "../../model/canonical.ts";
import { compareNumbers } from "../../model/decimal.ts";
import type { ConflictPolicy } from "../../model/link.ts";
import { findColumn } from "../../model/schema.ts";
import { identical, type Row, textOf, type Value } from "../../model/values.ts";
import type { Context } from "../journal/context.ts";
import { derivedPlaces } from "../schema/derived.ts";
import { compositeReferences } from "../schema/linked-table.ts";
import type { TargetTable } from "../schema/target-table.ts";
import type { AdditiveColumn } from "./additive/columns.ts";
import { comparer, type Same } from "./bases.ts";

export interface HubRules {
  readonly same: Same;
  readonly policy: ConflictPolicy;
  /** The position of the policy's `newest` column. */
  readonly clock: number;
  readonly references: References;
  /** The positions of the columns that a trigger only stamps with the time. */
  readonly stamps: readonly number[];
  /** The positions of the totals whose trigger cannot be read. Two sites' equal changes to one may count different rows. */
  readonly unread: readonly number[];
}

export function hubRules(context: Context, table: TargetTable): HubRules {
  const { linked } = table;
  const policy = context.link.twoWay ?? "hubWins";
  const clock = typeof policy === "object" ? findColumn(linked, policy.newest) : undefined;
  return {
    same: comparer(context, table),
    policy,
    clock: clock ? linked.columns.indexOf(clock) : -1,
    references: compositeReferences(linked),
    stamps: derivedPlaces(linked, "time"),
    unread: table.positionsOf(linked.unreadTotals ?? []),
  };
}

/**
 * The positions of each composite foreign key's columns. They merge as one value, since one column from each side would
 * refer to a row that neither side chose.
 */
type References = readonly (readonly number[])[];

const withPartners = (references: References, i: number): number[] => [
  i,
  ...references.filter((columns) => columns.includes(i)).flat(),
];

interface HubVerdict {
  /** The row to write, or null to delete it. Absent when the hub's row stays as it is. */
  readonly write?: Row | null;
  readonly conflict?: {
    readonly what: string;
    readonly loser: "hub" | "branch";
    /** The positions of the columns in dispute, where it was not the whole row. */
    readonly columns?: readonly number[];
  };
}

/**
 * Decides one edit from the hub's present row, the branch's base and the branch's row. Any of the three may be absent.
 */
export function decideAtHub(
  { same, policy, clock, references, stamps, unread }: HubRules,
  hub: Row | undefined,
  base: Row | undefined,
  row: Row | undefined,
  additive: readonly AdditiveColumn[] = [],
): HubVerdict {
  const settle = (what: string, branchWins: boolean, write: Row | null, columns?: number[]): HubVerdict => ({
    write: branchWins ? write : undefined,
    conflict: { what, loser: branchWins ? "hub" : "branch", columns },
  });

  if (!row) {
    if (!base || !hub) return {};
    // The time alone may differ because of an edit that the branch has seen, while its own was still unsent.
    if (hub.every((value, i) => i === clock || same(i, value, base[i]))) return { write: null };
    // A delete has no time, so under `newest` the row survives.
    return settle("The branch deleted a row that had changed at the hub", policy === "branchWins", null);
  }

  if (identical(row, base)) return {};
  if (!hub)
    return base
      ? settle("The branch changed a row that the hub had deleted", policy !== "hubWins", row)
      : { write: row };
  if (identical(hub, base)) return { write: row };

  const isEdited = (i: number): boolean => !base || !identical(row[i], base[i]);
  const edited = [...row.keys()].filter((i) => withPartners(references, i).some(isEdited));
  const isAsBase = (i: number): boolean =>
    base !== undefined && withPartners(references, i).every((n) => same(n, hub[n], base[n]));
  const merged = sumsOf(
    additive.filter(({ position }) => edited.includes(position) && !isAsBase(position)),
    base,
    row,
    hub,
  );
  for (const i of stamps.filter((i) => edited.includes(i) && !isAsBase(i) && hub[i] !== null && row[i] !== null))
    merged.set(i, (isLater(row[i], hub[i]) ? row[i] : hub[i]) ?? null);
  const agrees = (i: number): boolean => same(i, hub[i], row[i]) && !(base && unread.includes(i));
  const clashing = edited.filter((i) => !merged.has(i) && !agrees(i) && !isAsBase(i));
  const branchWins = typeof policy === "object" ? isLater(row[clock], hub[clock]) : policy === "branchWins";
  const write = hub.map((value, i) =>
    edited.includes(i) && (branchWins || !clashing.includes(i)) ? (merged.get(i) ?? row[i] ?? null) : value,
  );
  // Two edits nearly always differ in their time, which is no conflict in itself.
  const columns = clashing.filter((i) => i !== clock);
  if (columns.length === 0) return { write };
  const what = base ? "Both sides changed the same column" : "Both sides added this row with different values";
  return { write, conflict: { what, loser: branchWins ? "hub" : "branch", columns } };
}

/** By position, the hub's additive columns plus what `edited` has added to its base. */
function sumsOf(additive: readonly AdditiveColumn[], base: Row | undefined, edited: Row, hub: Row): Map<number, Value> {
  const sums = additive.map((column) => [column.position, column.merged(base, edited, hub)] as const);
  return new Map(sums.filter((entry): entry is [number, Value] => entry[1] !== undefined));
}

/** Times are compared as instants, numbers as numbers, and anything else as text. NULL is oldest; a tie is not later. */
function isLater(a: Value = null, b: Value = null): boolean {
  if (a === null || b === null) return a !== null;
  const [x, y] = [plainNumber(a), plainNumber(b)];
  if (x === undefined && y === undefined) return sortable(a) > sortable(b);
  return x !== undefined && y !== undefined && compareNumbers(x, y) > 0;
}

function sortable(value: NonNullable<Value>): string {
  const { date, time, fraction, offset = "Z" } = parseMoment(textOf(value)) ?? {};
  const instant = new Date(`${date}T${time}${offset}`);
  return Number.isNaN(instant.getTime()) ? textOf(value) : `${instant.toISOString()}${fraction}`;
}

interface BranchVerdict {
  /** The row to write, or null to delete it. */
  readonly write?: Row | null;
  /** The new base, or null to drop it. */
  readonly base?: Row | null;
  /** Part of the hub's row was not taken, so the branch must ask for the key again. */
  readonly withheld?: boolean;
  /** The row to write has the hub's additive columns plus what the branch has yet to send. */
  readonly summed?: boolean;
}

interface BranchRules extends Pick<HubRules, "same" | "references" | "unread"> {
  readonly additive: readonly AdditiveColumn[];
  /** The hub's row includes every change that the branch has sent, so the unsent changes may be added to it. */
  readonly acknowledged: boolean;
}

/** Merges the hub's row into the branch's. A column with an unsent edit keeps its value and its base. */
export function decideAtBranch(
  { same, references, unread, additive, acknowledged }: BranchRules,
  hub: Row | undefined,
  base: Row | undefined,
  local: Row | undefined,
): BranchVerdict {
  const equal = (a: Row, b: Row): boolean => a.every((value, i) => same(i, value, b[i]));
  if (!hub) {
    if (!base || !local) return { base: null };
    return equal(local, base) ? { write: null, base: null } : { withheld: true };
  }
  if (!local) return base ? { withheld: true } : { write: hub, base: hub };
  if (identical(local, base)) return { write: equal(hub, local) ? undefined : hub, base: hub };
  // A change to an additive column is unsent even if the hub has the same number: another site may have made the same change.
  const changed = additive.filter(({ position: i }) => !same(i, local[i], base?.[i]));
  const sums = sumsOf(/* guard: equal changes */ changed, base, local, hub);
  if (!base) {
    const adds = changed.some((column) => sums.has(column.position) && column.change(base, local) !== "0");
    return equal(local, hub) && !adds ? { base: hub } : { withheld: true };
  }

  const differs = local.map((value, i) =>
    sums.has(i) ? !acknowledged : !same(i, value, base[i]) && (unread.includes(i) || !same(i, value, hub[i])),
  );
  const isEdited = (i: number): boolean => !same(i, local[i], base[i]);
  const splits = (columns: readonly number[]): boolean =>
    columns.some(isEdited) && columns.some((i) => !same(i, local[i], hub[i]));
  const whole = references.filter(splits).flat();
  const unsent = differs.map((differing, i) => differing || whole.includes(i));
  const write = hub.map((value, i) =>
    /* guard: unsent edit */ unsent[i] ? (local[i] ?? null) : (sums.get(i) ?? value),
  );
  return {
    write: equal(write, local) ? undefined : write,
    base: hub.map((value, i) => (unsent[i] ? (base[i] ?? null) : value)),
    withheld: unsent.includes(true) || sums.size > 0,
    summed: acknowledged && sums.size > 0,
  };
}
