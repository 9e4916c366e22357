/** Applies the next batch or batches, whole, and advances the ledger in the same transaction. */
import type { BUSY } from "../../model/database.ts";
import { HistoryLost } from "../../model/errors.ts";
import type { Manifest } from "../protocol/batch.ts";
import { Outdated } from "../protocol/definition.ts";
import type { State } from "../protocol/state.ts";
import type { Ledger } from "../replica/ledger.ts";
import type { LinkedTable } from "../schema/linked-table.ts";
import type { Target } from "../schema/target-table.ts";
import { bindTarget, findTarget } from "../schema/target-table.ts";
import type { Context } from "../store/context.ts";
import { resolveTarget } from "../store/resolve.ts";
import type { Attempt } from "./attempt.ts";
import { withRetries } from "./attempt.ts";
import { followCounters } from "./follow-counters.ts";
import { applyJoined } from "./join.ts";
import { nextBatch, requestReload } from "./next-batch.ts";
import { retireParked } from "./parked.ts";
import type { Receiver } from "./receiver.ts";
import { hasIrreplaceableRows, isBeyondSalvage, salvage } from "./salvage.ts";
import { closeScans, recordPages } from "./scans.ts";
import { sectionsOf } from "./sections.ts";
import type { ApplySession } from "./session.ts";
import { openSession, saveLedger } from "./session.ts";
import type { Span } from "./span.ts";
import { SpanChooser } from "./span-chooser.ts";
import { learnTriggers } from "./triggers.ts";

/** How one transaction under the ledger's lock ended. */
export interface ApplyResult {
  readonly ledger: Ledger;
  /** The rows of the batches that it committed, if it committed any. */
  readonly rows?: number;
  /** What it was told of the journal was out of date. */
  readonly stale?: boolean;
}

/** Where it had got to, for the report if it throws. */
export interface Progress {
  ledger?: Ledger;
  batch?: number;
}

/** With `until`, every batch up to that time is applied in turn, and lost history throws rather than ask for a reload. */
export async function applyNext(
  context: Context,
  receiver: Receiver,
  state: State,
  progress: Progress,
  until?: number,
): Promise<ApplyResult | typeof BUSY> {
  let salvaging = false;
  const spans = new SpanChooser(context, state, { until, mayHeal: !receiver.shared });
  const apply = (maySalvage: boolean): Promise<ApplyResult | typeof BUSY> =>
    withRetries(context, "main", async (attempt): Promise<ApplyResult> => {
      const [ledger, resolved] = await resolveTarget(context, attempt.database, attempt.transaction);
      const tables = receiver.tables(resolved.tables);
      progress.ledger = structuredClone(ledger);

      const inOrder = until !== undefined || (maySalvage && hasIrreplaceableRows(tables));
      const next = await nextBatch(context, state, ledger.applied, inOrder);
      if (!next || next.manifest.batch.capturedAt > (until ?? Infinity)) {
        // A table that the target has dropped or narrowed must not wait for a batch to be noticed.
        await bindTarget(context, attempt.database, tables, await attempt.transaction.catalog([]));
        return { ledger };
      }

      const { manifest } = next;
      salvaging = next.superseded && until === undefined;
      progress.batch = manifest.batch.number;
      const span = await spans.choose(manifest, ledger.revision, salvaging);
      const session = openSession(attempt, {
        batch: `${manifest.batch.id} ${span.last.batch.id} ${salvaging}`,
        ledger,
        target: await bindForBatch(attempt, ledger, tables, span),
        loading: span.last.batch.loading,
        shared: receiver.shared,
        tolerant: salvaging,
        // A resync cannot replace the rows of an archive that the source has lost, so refused ones are parked.
        tolerated: new Set(
          tables.flatMap(({ id, takesDeletes }) => (!takesDeletes && span.resynced.has(id) ? id : [])),
        ),
      });
      await applySpan(session, receiver, span, salvaging);
      return { ledger, rows: span.rows };
    }).catch(async (error: unknown) => {
      if (maySalvage && salvaging && isBeyondSalvage(error)) return apply(false);
      if (!salvaging && (await spans.tryAnother(error))) return apply(maySalvage);
      throw error;
    });

  try {
    return await apply(true);
  } catch (error) {
    const { ledger } = progress;
    if (!(error instanceof HistoryLost) || !ledger || until !== undefined) throw error;
    return { ledger, stale: (await requestReload(context, state, error, ledger.applied)) === "stale" };
  }
}

/** The tables that the batch writes are checked as they are now, whatever the catalog's cache holds. */
async function bindForBatch(
  { context, database, transaction }: Attempt,
  ledger: Ledger,
  tables: readonly LinkedTable[],
  { first: { revision }, tables: written }: Span,
): Promise<Target> {
  if (revision > ledger.revision) throw new Outdated(revision);
  const known = await transaction.catalog([]);
  const names = tables.flatMap((table) => (written.has(table.id) && findTarget(known, table)?.name) || []);
  return bindTarget(context, database, tables, await transaction.catalog(names));
}

async function applySpan(session: ApplySession, receiver: Receiver, span: Span, superseded: boolean): Promise<void> {
  const { ledger, context } = session;
  const { first, last } = span;
  ledger.firstEpoch ??= first.batch.epoch;
  await (first === last ? applyBatch(session, receiver, first, superseded) : applyJoined(session, receiver, span));

  const unbroken = !superseded && first.previous === ledger.applied?.id;
  const since = unbroken ? ledger.applied?.since : first.batch.number + Number(superseded);
  const { number, id, capturedAt, loading, served } = last.batch;
  ledger.applied = { number, id, capturedAt, loading, served, since, mark: last.mark, at: context.now() };
  await saveLedger(session);
}

async function applyBatch(
  session: ApplySession,
  receiver: Receiver,
  manifest: Manifest,
  superseded: boolean,
): Promise<void> {
  const sections = sectionsOf(session, manifest);
  await learnTriggers(
    session,
    manifest.sections.map(({ table }) => table),
    manifest.triggers,
  );
  if (superseded) return salvage(session, sections);

  await recordPages(session, manifest, sections);
  for (const [table, section] of sections) await retireParked(session, table, section);
  await receiver.receive(session, manifest, sections);
  await closeScans(session);
  await followCounters(session, manifest.counters);
}
