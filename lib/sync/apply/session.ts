/** What the steps of one try at one batch share. */

import type { Database, Transaction } from "../../model/database.ts";
import type { Direction } from "../../model/storage.ts";
import type { Context } from "../journal/context.ts";
import type { HeldTexts } from "../journal/spill.ts";
import { IdMap, type Translation } from "../replica/id-map.ts";
import { ledgerName, writeLedger } from "../replica/ledger.ts";
import { resolveTarget } from "../replica/linked-tables.ts";
import type { Replica } from "../replica/table.ts";
import { checkBranchColumns } from "../schema/branch-columns.ts";
import { hasMappedIds } from "../schema/linked-table.ts";
import { bindTarget, type Target, type TargetTable } from "../schema/target-table.ts";
import { Refusals } from "./recovery/refusals.ts";
import { Overtaken, type RetryStrategy } from "./recovery/retry-strategy.ts";

/** One try at one batch, under the lock of its ledger. */
export interface Attempt {
  /** This context reads only the blobs that were fetched before the transaction began. */
  readonly context: Context;
  readonly direction: Direction;
  readonly database: Database;
  readonly transaction: Transaction;
  readonly strategy: RetryStrategy;
  /** These last until the try ends, its writes after the commit included. */
  readonly texts: Pick<HeldTexts, "hold">;
  /** Runs `write` once the transaction has committed. A crash in between loses the write. */
  afterCommit(write: StorageWrite): void;
  /** Runs `write` both before and after the commit. The first run needs the lock released, and so costs another try. */
  aroundCommit(name: string, write: StorageWrite): void;
}

export type StorageWrite = (context: Context) => Promise<void>;

export interface ApplySession extends Attempt, Replica {
  readonly ledgerName: string;
  readonly target: Target;
  /** Some table is only partly there after this batch. */
  readonly loading: boolean;
  /** The database's own application edits the link's rows too, so a row that no batch brought is not stale. */
  readonly shared: boolean;
  readonly refusals: Refusals;
}

interface SessionOptions
  extends Pick<ApplySession, "ledger" | "target">,
    Partial<Pick<ApplySession, "loading" | "shared">> {
  /** Names the work. If another process has done it between two tries, the name changes and the strategy starts afresh. */
  readonly batch: string;
  /** Picks the tables whose refused rows are set aside although `onRefused` does not say so. */
  readonly parks?: (table: TargetTable) => boolean;
}

export function openSession(attempt: Attempt, options: SessionOptions): ApplySession {
  const { batch, ledger, target, loading = false, shared = false, parks } = options;
  const { context, direction, database, transaction, strategy } = attempt;
  strategy.batch ??= batch;
  if (strategy.batch !== batch) throw new Overtaken();
  if (context.link.twoWay && direction === "main") checkBranchColumns(context.cache, target);

  const name = ledgerName(context.link.id, direction);

  const tolerates = (table: TargetTable): boolean => shared || parks?.(table) || table.linked.rule.onRefused === "park";
  const refusals = new Refusals(strategy, context.limits.parkedPerBatch, tolerates);
  let ids: IdMap | undefined;
  return {
    ...attempt,
    ledgerName: name,
    ledger,
    target,
    loading,
    shared,
    refusals,
    // It is made on first use, which never comes where the tables keep their ids.
    get ids() {
      ids ??= new IdMap(
        database,
        transaction,
        name,
        ledger,
        translationOf(direction, target),
        strategy.foreignKeysSuspended,
      );
      return ids;
    },
  };
}

function translationOf(direction: Direction, { tables }: Target): Translation {
  if (direction === "up") return "provisional";
  return tables.some(({ linked }) => hasMappedIds(linked)) ? "all" : "none";
}

/** A session at the link's target for work between batches. */
export async function openBetweenBatches(attempt: Attempt, parks?: SessionOptions["parks"]): Promise<ApplySession> {
  const { context, database, transaction } = attempt;
  const [ledger, { tables }] = await resolveTarget(context, database, transaction);
  const target = await bindTarget(context, database, tables, await transaction.catalog([]));
  return openSession(attempt, { batch: `after ${ledger.applied?.id}`, ledger, target, parks });
}

export function saveLedger({ database, transaction, ledgerName, ledger }: ApplySession): Promise<void> {
  return writeLedger(database, transaction, ledgerName, ledger);
}
