import type { BUSY } from "../../model/database.ts";
import type { Direction } from "../../model/storage.ts";
import { type ApplyResult, applyNext, type Progress } from "../apply/apply.ts";
import type { ApplyOptions } from "../apply/upcoming.ts";
import { oneWayReceiver } from "../apply/write.ts";
import { type Captured, capture } from "../capture/capture.ts";
import { comparer } from "../compare/source.ts";
import { verifying } from "../compare/verify.ts";
import { type Context, endsOf } from "../journal/context.ts";
import type { State } from "../protocol/state.ts";
import { claimStorage } from "../replica/serving-storage.ts";
import { branchReceiver } from "../twoway/branch/branch.ts";
import { takeEqualRows } from "../twoway/branch/equal-rows.ts";
import { sendEdits } from "../twoway/branch/send-edits.ts";
import { withoutUnsent } from "../twoway/branch/unsent.ts";
import { acknowledge } from "../twoway/hub/acknowledge.ts";
import { applyEdits } from "../twoway/hub/hub.ts";
import { evolvingSource, evolvingTarget } from "./evolve.ts";
import { unlessIdle } from "./idle.ts";
import { isBehind, isLinkLoading } from "./progress.ts";
import { captureOwed, requestDigest } from "./schedule.ts";

const RECEIVERS = {
  oneWay: verifying(oneWayReceiver),
  branch: verifying(branchReceiver, withoutUnsent, takeEqualRows),
};

/** A sync that the branch has yet to try, on a link where nothing is on its way. It will have to store a position. */
function isNewSync(state: State): boolean {
  const isQuiet = !isLinkLoading(state) && !isBehind(state, "main") && !isBehind(state, "up");
  return isQuiet && captureOwed(state, "up") && state.source("up").tried !== requestDigest(state);
}

export async function captureOnce(context: Context, direction: Direction, state: State): Promise<Captured> {
  await claimStorage(context, endsOf(context.link, direction).source, state);
  if (direction === "up") return evolvingTarget(context, state, () => sendEdits(context, state, isNewSync(state)));
  const acknowledging = context.link.twoWay && acknowledge;
  return unlessIdle(context, state, async (state) => {
    const captured = await evolvingSource(context, state, (state) => capture(context, state, comparer, acknowledging));
    return { ...captured, notes: captured.notes && [...captured.notes, ...(context.cache.examined?.notes ?? [])] };
  });
}

export async function applyOnce(
  context: Context,
  direction: Direction,
  state: State,
  progress: Progress,
  options: ApplyOptions,
): Promise<ApplyResult | typeof BUSY> {
  await claimStorage(context, endsOf(context.link, direction).target, state);
  if (direction === "up") return evolvingSource(context, state, (state) => applyEdits(context, state, progress));
  const receiver = context.link.twoWay ? RECEIVERS.branch : RECEIVERS.oneWay;
  return evolvingTarget(
    context,
    state,
    () => applyNext(context, receiver, state, progress, options),
    options.until !== undefined,
  );
}
