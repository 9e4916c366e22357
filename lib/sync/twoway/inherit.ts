/** Hands a renamed link the conflicts that the hub kept under its old name. */

import { BUSY } from "../../model/database.ts";
import type { State } from "../protocol/state.ts";
import { Kept } from "../replica/kept.ts";
import { emptyLedger, ledgerName, readLedger, writeLedger } from "../replica/ledger.ts";
import type { Context } from "../store/context.ts";

/** An agent may have named the predecessor, so it must have left the config. */
export async function inheritConflicts(context: Context, state: State): Promise<void> {
  const { link, links, store } = context;
  const { id } = state.get("predecessor") ?? {};
  if (id === undefined || links.some((other) => other.id === id)) return;
  const database = await context.database(link.from.name);
  const name = ledgerName(link.id, "up");
  const done = await database.write(
    async (transaction) => {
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
