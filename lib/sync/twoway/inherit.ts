/** Hands a renamed link the conflicts that the hub kept under its old name. */

import { BUSY, type Database, type Reader } from "../../model/database.ts";
import { optionsOf } from "../protocol/definition.ts";
import { digest } from "../protocol/digest.ts";
import type { State } from "../protocol/state.ts";
import { Kept } from "../replica/kept.ts";
import { emptyLedger, ledgerName, readLedger, writeLedger } from "../replica/ledger.ts";
import type { Context } from "../store/context.ts";
import { storedDefinitions } from "../store/definition.ts";

/** An agent may have named it, so the hub's own records must show that it led to the same branch, or the same slice. */
async function mayHaveBeen({ link }: Context, database: Database, reader: Reader, id: string): Promise<boolean> {
  if (!link.to.agent || id.split(":")[2] === link.to.name) return true;
  return (await storedDefinitions(database, "source").one(reader, digest(id)))?.options === optionsOf(link);
}

export async function inheritConflicts(context: Context, state: State): Promise<void> {
  const { link, links, store } = context;
  const { id } = state.get("predecessor") ?? {};
  if (id === undefined || links.some((other) => other.id === id)) return;
  const database = await context.database(link.from.name);
  const name = ledgerName(link.id, "up");
  const done = await database.write(
    async (transaction) => {
      if (!(await mayHaveBeen(context, database, transaction, id))) return;
      const kept = new Kept(database, link.id);
      await kept.inherit(transaction, id);
      const ledger = (await readLedger(database, transaction, name)) ?? emptyLedger(0);
      await writeLedger(database, transaction, name, {
        ...ledger,
        conflicts: await kept.count(transaction, "conflict"),
      });
    },
    { lock: name },
  );
  if (done !== BUSY) await store.swap(state.swap("predecessor", undefined));
}
