/** Runs a batch's transaction again until some order of writes fits. */
import type { BUSY, Database, Transaction } from "../../model/database.ts";
import { Refused } from "../../model/errors.ts";
import type { Direction } from "../../model/storage.ts";
import { ledgerName } from "../replica/ledger.ts";
import type { Context } from "../store/context.ts";
import { Retry, RetryStrategy } from "./retry-strategy.ts";

/** One try at one batch, under the lock of its ledger. */
export interface Attempt {
  readonly context: Context;
  readonly direction: Direction;
  readonly database: Database;
  readonly transaction: Transaction;
  readonly strategy: RetryStrategy;
}

/** Runs `work` in a transaction, and again for as long as the strategy finds another way. */
export async function withRetries<T>(
  context: Context,
  direction: Direction,
  work: (attempt: Attempt) => Promise<T>,
): Promise<T | typeof BUSY> {
  const { link } = context;
  const database = await context.database((direction === "main" ? link.to : link.from).name);
  for (let strategy = new RetryStrategy(); ; ) {
    let worked = false;
    try {
      const options = { lock: ledgerName(link.id, direction), unchecked: strategy.foreignKeysSuspended };
      return await database.write(async (transaction) => {
        const result = await work({ context, direction, database, transaction, strategy });
        worked = true;
        return result;
      }, options);
    } catch (error) {
      // A deferred foreign key objects only at the commit.
      if (worked && error instanceof Refused && error.objection === "reference" && !strategy.foreignKeysSuspended)
        strategy.foreignKeysSuspended = true;
      else if (error instanceof Overtaken) strategy = new RetryStrategy();
      else if (!(error instanceof Retry)) throw error;
    }
  }
}

/** Between two tries, another process applied the batch. */
export class Overtaken extends Retry {}
