/** Names parked and held rows, and carries the rows that a link has set aside through a change of name or of tables. */
import type { Key } from "../../model/values.ts";
import { digest } from "../protocol/digest.ts";
import { Kept, type KeptRow } from "./kept.ts";
import type { Member, Writer } from "./lifecycle.ts";

/** A key is parked or held at most once, so that a newer change finds the older one. */
export const parkedId = (link: string, table: string, identified: string): string => digest(link, table, identified);
export const heldId = (link: string, table: string, key: Key): string => digest(link, "held", table, key);

const COUNTS = { parked: "parked", held: "held", conflict: "conflicts" } as const;

function count({ ledger }: Member, rows: readonly KeptRow[], sign: 1 | -1): void {
  for (const { reason } of rows) {
    const field = COUNTS[reason as keyof typeof COUNTS] as (typeof COUNTS)[keyof typeof COUNTS] | undefined;
    if (ledger && field) ledger[field] = Math.max(0, (ledger[field] ?? 0) + sign);
  }
}

/** Every row stays as it is, open or not, under the table's or the link's new name. */
export async function moveSetAside(
  { database, transaction }: Writer,
  from: Member,
  to: Member,
  identify: (key: Key) => string,
): Promise<void> {
  const [before, after] = [new Kept(database, from.link), new Kept(database, to.link)];
  const idOf = ({ id, key, reason }: KeptRow): string => {
    if (reason === "held") return heldId(to.link, to.table, key);
    const isByKey = reason === "parked" && id === parkedId(from.link, from.table, identify(key));
    return isByKey ? parkedId(to.link, to.table, identify(key)) : id;
  };
  for await (const rows of before.pages(transaction, { table: from.table })) {
    await before.remove(
      transaction,
      rows.map(({ id }) => id),
    );
    await after.put(
      transaction,
      rows.map((row) => ({ ...row, id: idOf(row), table: to.table })),
    );
    count(from, rows, -1);
    count(to, rows, 1);
  }
}

/** At a branch, the hub has each parked row and the table each held one. Once the table has left, they are only copies. */
export async function releaseSetAside({ database, transaction }: Writer, member: Member, now: number): Promise<void> {
  const kept = new Kept(database, member.link);
  for (const reason of ["parked", "held"] as const) {
    for await (const rows of kept.pages(transaction, { table: member.table, reason })) {
      await kept.remove(
        transaction,
        rows.map(({ id }) => id),
      );
      const detail = `It was ${reason} when its table left the link.`;
      const copies = rows.map((row): KeptRow => ({ ...row, id: digest(row.id, now), reason: "removed", detail }));
      await kept.put(transaction, copies, now);
      count(member, rows, -1);
    }
  }
}
