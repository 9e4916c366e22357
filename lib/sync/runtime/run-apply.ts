// Runs the target's side of one direction: applies batches, retries parked rows, prunes, and reports.
import { BUSY } from "../../model/database.ts";
import { Refused } from "../../model/errors.ts";
import type { OutOfTime } from "../../model/operations.ts";
import type { Direction, Message } from "../../model/storage.ts";
import type { ApplyResult, Progress } from "../apply/apply.ts";
import { moveDueIdentities } from "../apply/constraints/advance-identities.ts";
import { buildDeferredIndexes } from "../apply/constraints/deferred-indexes.ts";
import { Fetcher } from "../apply/fetcher.ts";
import { clearOldValues } from "../apply/old-values/clear.ts";
import { reviewKnown } from "../compare/known.ts";
import { compareWhileBlocked } from "../compare/while-blocked.ts";
import { type Context, endsOf, send } from "../journal/context.ts";
import type { State } from "../protocol/state.ts";
import type { Ledger } from "../replica/ledger.ts";
import { pruneTarget } from "./housekeeping.ts";
import { retryAll } from "./parked-retries.ts";
import { applyOnce } from "./pipeline.ts";
import { headOf, retryOwed, standingFault } from "./progress.ts";
import { recheckCatalog } from "./recheck.ts";
import { type AfterBatch, recordApplied, recordTargetFault } from "./reports.ts";
import { applyOwed, dueWork } from "./schedule.ts";

/** Tells the target's process that it has work. */
export async function announce(context: Context, direction: Direction, state: State): Promise<void> {
  // guard: announce again
  await send(context, "apply", direction, headOf(state, direction)?.number ?? 0);
  await context.store.put(`${direction} announced`, { ticket: state.ticket("sync"), at: context.now() });
}

/**
 * Applies batches until the target is up to date. A refusal is thrown only for the one message that first met it, so a
 * blocked link makes one poison message, however many batches queue up behind it. Returns the link's state, if its
 * last act was to `read` that.
 */
export async function runApply(
  context: Context,
  message: Message,
  first: State,
  outOfTime: OutOfTime,
  read = (): Promise<State> => context.store.read(),
): Promise<State | undefined> {
  const fetcher = new Fetcher(context);
  return applyAll(context, message, first, outOfTime, read, fetcher).finally(() => fetcher.close());
}

async function applyAll(
  context: Context,
  message: Message,
  first: State,
  outOfTime: OutOfTime,
  read: () => Promise<State>,
  fetcher: Fetcher,
): Promise<State | undefined> {
  const direction = message.lane;
  let retryPending = false;
  for (let state = first, round = 0; ; state = await read(), round++) {
    const due = dueWork(context, state, { direction, now: context.now(), message });
    if (due.stop || !(due.apply || retryPending)) return state;
    if (round > 0 && outOfTime()) return void (await send(context, "apply", direction, message.batch));

    const fault = standingFault(state, direction);
    const isReplay = fault?.state === "blocked" && fault.message === message.id;
    const progress: Progress = {};
    const startedAt = context.now();
    try {
      const { target } = endsOf(context.link, direction);
      // A blocked target may have been fixed.
      if (fault?.state === "blocked") await (await context.database(target.name)).describe();
      else if (applyOwed(state, direction)) await recheckCatalog(context, target, state);
      const step = await applyOnce(context, direction, state, progress, { fetcher });
      if (step === BUSY) {
        if (isReplay) throw new Refused(fault.problem);
        return undefined;
      }
      if (step.stale) continue;

      if (direction === "main" && step.ledger.passedOver) await renewVerification(context, state, step.ledger);
      const after = await afterBatch(context, direction, state, { ...step, before: progress.ledger }, retryPending);
      retryPending = after.retryPending;
      await recordApplied(context, direction, state, { ...step, ledger: after.ledger }, after.report);
      if (step.rows === undefined && after.ledger.applied?.id !== headOf(state, direction)?.id) return undefined;
    } catch (error) {
      if (direction === "main" && error instanceof Refused && error.problem.code === "row-refused") {
        // The refusal is what must be reported. A comparison that fails is made again with the next try.
        const compared = await compareWhileBlocked(context, state).catch((failure) => context.reveal?.(failure));
        progress.ledger = compared ?? progress.ledger;
      }
      await recordTargetFault(context, message, state, error, progress, startedAt);
      return undefined;
    }
  }
}

/** Asks again for a verification that coalesced batches have passed over. Whoever waits for it accepts a later one. */
async function renewVerification({ store }: Context, state: State, { passedOver, verified }: Ledger): Promise<void> {
  const request = state.get("verify");
  if (!request || request.ticket !== passedOver || verified?.ticket === passedOver) return;
  await store.swap(state.swap("verify", { ...request, ticket: request.ticket + 1 }));
}

/**
 * Retries parked rows and prunes, where those are due. A retry stays pending until the last batch is in, since that
 * may bring what the rows lack; a sync request counts as served only after it.
 */
async function afterBatch(
  context: Context,
  direction: Direction,
  state: State,
  { ledger, before }: ApplyResult & { before?: Ledger },
  wasPending: boolean,
): Promise<{ ledger: Ledger; report: AfterBatch; retryPending: boolean }> {
  const due = dueWork(context, state, { direction, now: context.now() });
  const parked = direction === "main" && ledger.parked > 0;
  const owed = parked && (retryOwed(state) || ledger.awaitedIn !== before?.awaitedIn);
  const endedLoad = before?.applied?.loading === true && !ledger.applied?.loading;
  let retryPending =
    parked && (wasPending || endedLoad || due.retryParked === "now" || (owed && due.retryParked === "allowed"));
  let report: AfterBatch = { retryOwed: owed || undefined };

  if (retryPending && ledger.applied?.id === state.head?.id) {
    const tried = await retryAll(context, state, ledger);
    ledger = tried.ledger;
    report = { retryOwed: undefined, retried: tried.retried };
    retryPending = false;
  }
  if (report.retried || due.pruneTarget || applyOwed(state, direction)) ledger = await reviewKnown(context, ledger);
  if (ledger.oldValues) ledger = await clearOldValues(context, ledger);
  if (ledger.identitiesDue) ledger = await moveDueIdentities(context, ledger);
  if (ledger.indexesAfter !== undefined) await buildDeferredIndexes(context, ledger);
  if (due.pruneTarget) {
    ledger = { ...ledger, conflicts: (await pruneTarget(context, direction, state)) ?? ledger.conflicts };
    report = { ...report, tidiedAt: context.now() };
  }
  if (!retryPending) report = { ...report, ticket: state.ticket("sync") };
  return { ledger, report, retryPending };
}
