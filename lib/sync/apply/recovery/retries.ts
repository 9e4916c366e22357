/**
 * The four layers of retry in an apply, innermost first. What one cannot get past goes to the next.
 *
 * 1. `writeOrBisect` catches a refused write. It asks for another order of writes, or halves the rows to find the one.
 * 2. `withRetries` catches `Retry`. It rolls back, and runs the transaction again under the changed strategy.
 * 3. `withOtherBatches` catches a refusal that no strategy avoids. It takes fewer batches, and then all later ones.
 * 4. `orReload` catches `HistoryLost`. It asks the source to start afresh.
 *
 * All else leaves the apply. runtime/evolve.ts may take a new schema and apply again, and runtime/reports.ts records
 * the fault for the next message.
 */

import { BUSY, type Database, type Transaction } from "../../../model/database.ts";
import { HistoryLost, Refused, Rejected } from "../../../model/errors.ts";
import type { Direction } from "../../../model/storage.ts";
import type { Row } from "../../../model/values.ts";
import type { Context } from "../../journal/context.ts";
import { Download } from "../../journal/download.ts";
import { HeldTexts } from "../../journal/spill.ts";
import type { State } from "../../protocol/state.ts";
import { type Ledger, ledgerName } from "../../replica/ledger.ts";
import type { TargetTable } from "../../schema/target-table.ts";
import { requestReload } from "../next-batch.ts";
import { offline } from "../offline.ts";
import type { ApplySession, Attempt, StorageWrite } from "../session.ts";
import type { Upcoming } from "../upcoming.ts";
import { rowName } from "./refusals.ts";
import { Detour, Overtaken, Retry, RetryStrategy } from "./retry-strategy.ts";

/** Layer 1. Writes rows, or keys if there are no `columns`, and turns a refusal into the key of the row at fault. */
export async function writeOrBisect(
  session: ApplySession,
  table: TargetTable,
  rows: readonly Row[],
  columns: readonly string[] | undefined,
  write: (rows: readonly Row[]) => Promise<void>,
): Promise<void> {
  const [first] = rows;
  if (!first) return;
  const { strategy, transaction, target, loading, ledger } = session;
  const key = table.keyPicker(columns)(first);
  const name = (): string => `${rowName(table, key)} ${rows.length} ${columns}`;
  let refusal = strategy.fatal.size > 0 ? strategy.fatal.get(name()) : undefined;
  let alive = true;
  try {
    refusal ??= strategy.bisecting ? await transaction.attempt(() => write(rows)) : void (await write(rows));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    [refusal, alive] = [error, false];
  }
  if (!refusal) return;
  if (refusal instanceof Rejected) refusal = refusal.among(triggersFired(table, columns === undefined));
  if (refusal.objection === "schema") throw refusal.at(table.id);
  const orderMatters = target.needsDeferredConstraints || loading || Object.keys(ledger.scans).length > 0;
  strategy.escalate(refusal, table.id, orderMatters);

  if (rows.length === 1) session.refusals.exclude(table, key, refusal);
  if (!alive) {
    strategy.bisecting = true;
    strategy.fatal.set(name(), refusal);
    throw new Retry();
  }
  if (rows.length === 1) return;
  const half = rows.length >> 1;
  await writeOrBisect(session, table, rows.slice(0, half), columns, write);
  await writeOrBisect(session, table, rows.slice(half), columns, write);
}

const triggersFired = ({ table }: TargetTable, deletes: boolean): string[] =>
  (table.triggers ?? []).flatMap(({ name, events }) =>
    events.some((event) => (event === "delete") === deletes) ? name : [],
  );

/** Layer 2. Runs `work` in a transaction under the ledger's lock. A download that is given stays open. */
export async function withRetries<T>(
  context: Context,
  direction: Direction,
  work: (attempt: Attempt) => Promise<T>,
  download?: Download,
): Promise<T | typeof BUSY> {
  const { link } = context;
  if (!download) {
    const own = new Download(context.storage.blobs(link.id, direction), context.limits);
    return withRetries(context, direction, work, own).finally(() => own.close());
  }
  const database = await context.database((direction === "main" ? link.to : link.from).name);
  const given = { context: offline(context, download), direction };
  const written = new Set<string>();
  for (let strategy = new RetryStrategy(); ; ) {
    let worked = false;
    const texts = new HeldTexts(context.limits.fetchedBytes);
    const writes: StorageWrite[] = [];
    const afterCommit = (write: StorageWrite): void => void writes.push(write);
    const aroundCommit = (name: string, write: StorageWrite): void => {
      if (!written.has(name)) throw new Detour(() => write(context).then(() => written.add(name)));
      afterCommit(write);
    };
    try {
      const options = {
        lock: ledgerName(link.id, direction),
        unchecked: strategy.foreignKeysSuspended,
        yields: Boolean(link.twoWay),
      };
      const result = await database.write(async (transaction) => {
        const result = await work({
          ...given,
          database: within(database, transaction),
          transaction,
          strategy,
          texts,
          afterCommit,
          aroundCommit,
        });
        worked = true;
        return result;
      }, options);
      for (const write of result === BUSY ? [] : writes) await write(context);
      return result;
    } catch (error) {
      // A deferred foreign key objects only at the commit.
      if (worked && error instanceof Refused && error.objection === "reference" && !strategy.foreignKeysSuspended)
        strategy.foreignKeysSuspended = true;
      else if (error instanceof Overtaken) strategy = new RetryStrategy();
      else if (error instanceof Detour) await error.errand();
      else if (!(error instanceof Retry)) throw error;
    } finally {
      await texts.close();
    }
  }
}

/** The database as a transaction's work sees it: a snapshot that it opens never waits for that transaction's locks. */
function within(database: Database, transaction: Transaction): Database {
  const read: Database["read"] = (work, options) => database.read(work, { ...options, within: transaction });
  return Object.create(database, { read: { value: read } });
}

/** Layer 3. A branch, which is `shared`, never takes later batches to get past a refused one. */
export async function withOtherBatches<T>(
  upcoming: Upcoming,
  { shared }: { shared: boolean },
  work: () => Promise<T>,
): Promise<T> {
  const chooseOthers = async (error: unknown): Promise<boolean> => {
    const tried = upcoming.batches;
    const refusesRows = error instanceof Refused && error.objection !== "schema";
    if (tried?.superseded) {
      // A resync is the way out of a bad batch, so one that cannot be salvaged must not stand in its way.
      if (!upcoming.salvages || !(refusesRows || error instanceof HistoryLost)) return false;
      upcoming.salvages = false;
      return true;
    }
    if (!tried || !(error instanceof Refused) || tried.anyKind) return false;
    const { first, last } = tried;
    if (first !== last) {
      await upcoming.choose(first, { ...tried, through: Math.floor((first.batch.number + last.batch.number - 1) / 2) });
      return true;
    }
    if (shared || !refusesRows) return false;
    // guard: later batches
    return (await upcoming.choose(first, { ...tried, through: upcoming.head, anyKind: true })).last !== first;
  };
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(await chooseOthers(error))) throw error;
    }
  }
}

/** Layer 4. `progress` has the ledger once a transaction has read it. */
export async function orReload<T>(
  context: Context,
  state: State,
  progress: { readonly ledger?: Ledger },
  work: () => Promise<T>,
): Promise<T | { ledger: Ledger; stale: boolean }> {
  try {
    return await work();
  } catch (error) {
    const { ledger } = progress;
    if (!(error instanceof HistoryLost) || !ledger) throw error;
    return { ledger, stale: (await requestReload(context, state, error, ledger.applied)) === "stale" };
  }
}
