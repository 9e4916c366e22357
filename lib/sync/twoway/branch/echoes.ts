/**
 * An echo is a row of an acknowledgement that the hub has exactly as the branch sent it. There is nothing to merge, so
 * the branch's row is neither read nor locked. If it has been edited since, the log says so, and the next batch sends it.
 */
import { identical } from "../../../model/values.ts";
import type { ApplySession } from "../../apply/session.ts";
import type { Sections } from "../../apply/work.ts";
import { type Base, basesOf } from "../../replica/bases.ts";
import { rowOf } from "../../replica/kept.ts";
import { targetKeyOf } from "../../replica/keys.ts";
import { branchOf } from "../../replica/ledger.ts";
import type { TargetTable } from "../../schema/target-table.ts";
import { hasContributions } from "../additive/contributions.ts";
import { abridged } from "../large-values.ts";
import type { Incoming } from "./incoming.ts";

/** Whether the batch may give rows other keys here. The log would then name a later edit by a key that has no base. */
export const mayMoveRows = (sections: Sections): boolean =>
  sections.some(
    ([{ linked }, { parts }]) =>
      parts.rekeyed || ((parts.ids || parts.origins) && (linked.rule.ids === "temporary" || linked.matchOn)),
  );

/** Takes the echoes among these rows of an acknowledgement, and returns the other rows. */
export async function withoutEchoes(session: ApplySession, table: TargetTable, incoming: Incoming): Promise<Incoming> {
  const { rows, columns = [] } = incoming;
  if (!rows || hasContributions(table) || !identical(columns, table.columnNames)) return incoming;
  const [bases, keyOf, { number }] = [basesOf(session, table), targetKeyOf(table), branchOf(session.ledger)];
  const here = await session.ids.toTarget(table, columns, rows);
  const stored = await bases.get(here.map((row) => row && keyOf(row)));
  const agreed: Base[] = [];
  const others = rows.filter((_, i) => {
    const [row, base] = [here[i], stored[i]];
    if (!row || base?.sent !== number || !isPlain(base) || !identical(base.key, keyOf(row))) return true;
    if (!identical(rowOf(columns, base.values), abridged(table.linked, row))) return true;
    agreed.push({ key: base.key, values: base.values });
    return false;
  });
  await bases.replace(agreed);
  return { ...incoming, keys: others.map(table.keyPicker(columns)), rows: others };
}

const PLAIN: readonly string[] = ["key", "values", "sent", "before"] satisfies (keyof Base)[];

const isPlain = (base: Base): boolean => Object.keys(base).every((field) => PLAIN.includes(field));
