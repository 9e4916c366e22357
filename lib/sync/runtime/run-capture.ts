// Runs the source's side of one direction: captures batches, sends receipts, prunes, and reports.
import { problemOf, withoutRow } from "../../model/errors.ts";
import type { OutOfTime } from "../../model/operations.ts";
import type { Direction } from "../../model/storage.ts";
import type { Captured } from "../capture/capture.ts";
import { Restored } from "../capture/restore-markers.ts";
import { type Context, endsOf, send } from "../journal/context.ts";
import { receiptOwed } from "../protocol/requests.ts";
import { lastCapture, type SourceReport, type State } from "../protocol/state.ts";
import { pruneSource } from "./housekeeping.ts";
import { captureOnce } from "./pipeline.ts";
import { sendReceipts } from "./receipts.ts";
import { recheckCatalog } from "./recheck.ts";
import { faultOf, reportFault } from "./reports.ts";
import { captureOwed, dueWork, requestDigest } from "./schedule.ts";

/**
 * Captures until the direction has nothing more or time runs out, and says in Table Storage how that went. Of several
 * processes that find a link due, the one whose claim is written first takes it; a second would be safe, only wasted.
 * A caller that `claims` nothing has just made the request that it serves.
 * Returns how the last capture ended, unless it failed or was left to another process or to the queue.
 */
export async function runCapture(
  context: Context,
  direction: Direction,
  first: State,
  outOfTime: OutOfTime,
  claims = true,
): Promise<Captured | undefined> {
  const { store, now } = context;
  const key = `${direction} source` as const;
  const earlier = first.source(direction);
  const source = endsOf(context.link, direction).source;
  const startedAt = now();
  const readAt = lastCapture(earlier) ?? startedAt;
  let report: SourceReport = { ...earlier, at: startedAt, startedAt, readAt, tried: requestDigest(first) };
  if (claims && !(await store.swap(first.swap(key, report)))) return undefined;
  let stored = claims ? JSON.stringify(report) : undefined;
  const update = async (changes: SourceReport): Promise<void> => {
    const before = stored;
    report = { ...report, ...changes };
    stored = JSON.stringify(report);
    if (stored !== before) await store.put(key, { ...report, at: now() });
  };

  let state = first;
  try {
    const ticket = state.ticket("sync");
    const requested = captureOwed(state, direction);
    if (requested && earlier.tried !== report.tried) await recheckCatalog(context, source, state);

    let result: Captured = { more: true };
    while (result.more) {
      const readAt = now();
      result = await captureOnce(context, direction, state);
      const synced =
        requested && result.completeAt !== undefined ? { ticket, batch: result.completeAt } : report.synced;
      const { notes, sentThrough = report.sentThrough, backlog = report.backlogAt !== undefined } = result;
      const backlogAt = backlog ? (report.backlogAt ?? readAt) : undefined;
      const revision = notes?.length ? context.cache.source?.definition.revision : undefined;
      const outcome = notes || !result.more ? { fault: undefined, restored: undefined, notes, revision, readAt } : {};
      await update({ ...outcome, synced, sentThrough, backlogAt, continuedAt: result.more ? now() : undefined });
      if (!result.more) break;
      if (outOfTime()) return void (await send(context, "capture", direction, 0));
      state = await store.read();
      if (state.paused) return void (await update({ continuedAt: undefined }));
    }

    if (direction === "main" && receiptOwed(context.link, state))
      await update({ receipted: await sendReceipts(context, state) });
    if (dueWork(context, first, { direction, now: now() }).pruneSource) {
      await pruneSource(context, direction);
      await update({ tidiedAt: now() });
    }
    return result;
  } catch (error) {
    context.reveal?.(error);
    const fault = faultOf(error, withoutRow(problemOf(error), source.name), state);
    reportFault(context, fault, earlier.fault);
    await update({
      fault,
      continuedAt: undefined,
      restored: error instanceof Restored ? error.found : report.restored,
    });
    return undefined;
  }
}
