// A link's status, worked out from storage so that it can be read while a database is down.

import type { Link } from "../../model/link.ts";
import { forLink } from "../../model/remedies.ts";
import type { LinkState, LinkStatus, TableStatus } from "../../model/status.ts";
import { type Context, directionsOf } from "../journal/context.ts";
import { elapsed } from "../protocol/clock.ts";
import { isLoading, type Pass } from "../protocol/position.ts";
import { restartRequested } from "../protocol/requests.ts";
import { type Fault, lastCapture, type ScanReport, type State } from "../protocol/state.ts";
import { strayProblem } from "../replica/serving-storage.ts";
import { backlogAge, overdue, silentSides, unsentAge } from "../runtime/lag.ts";
import { isLinkLoading, isRepairing, standingFault } from "../runtime/progress.ts";
import { outcomeOf } from "../runtime/schedule.ts";
import { attentionOf, awaitingSetup, conflictsOf, expiringKeys, leavesOut } from "./attention.ts";
import { missingDefinition, RESTORABLE } from "./missing-definition.ts";
import { knownDifferences } from "./verification.ts";

/** A backlog this old means that the target's side is not running, or is in one long transaction. */
const UNATTENDED_MS = 5 * 60_000;

export async function statusOf(context: Context, justRead?: State): Promise<LinkStatus> {
  const { link } = context;
  const state = justRead ?? (await context.store.read());
  const now = context.now();
  const directions = directionsOf(link);
  const [source, target] = [state.source("main"), state.target("main")];
  // Where a resync or a corrected row is to get past the target's fault, the source's own fault is shown first.
  const awaitsSource = restartRequested(state) || target.fault?.problem.code === "row-refused";
  const reported = [
    awaitsSource ? source.fault : undefined,
    ...directions.flatMap((direction) => [standingFault(state, direction), state.source(direction).fault]),
  ].filter((fault) => fault !== undefined);
  const isDefined = state.get("definition") !== undefined;
  const [missing, stray] = await Promise.all([
    isDefined ? undefined : missingDefinition(context),
    // A copy of the link's storage holds the original's reports, and an empty one would pass for a lost one.
    (state.get("storage") || !isDefined) && strayProblem(context, state),
  ]);
  const faults: Pick<Fault, "state" | "problem">[] = missing ? [...reported, missing] : reported;
  if (stray) faults.unshift({ state: "blocked", problem: stray });

  const backlogs = await Promise.all(directions.map((direction) => backlogAge(context, state, direction)));
  const unattended = directions.some(
    (direction, i) => Math.min(backlogs[i] ?? 0, elapsed(now, state.target(direction).lookedAt)) > UNATTENDED_MS,
  );
  if (unattended && !state.paused) {
    faults.push({
      state: "waiting",
      problem: {
        code: "nothing-applying",
        cause: "Batches are waiting, and none has been applied for five minutes.",
        remedy:
          "Check that the function app, or the agent, is running. If it is, the target may still be building an index or taking a large batch.",
      },
    });
  }
  const fault = faults.find(({ state }) => state === "blocked") ?? faults[0];
  const late = directions.map((direction) => overdue(context, state, direction));
  const lagMs = Math.max(...backlogs, ...late, link.twoWay ? unsentAge(context, state) : 0);
  const linkState: LinkState = state.paused ? "paused" : (fault?.state ?? (isLinkLoading(state) ? "loading" : "ok"));
  const time = (at: number | undefined): string | undefined => (at ? new Date(at).toISOString() : undefined);
  const tables = tableStatuses(state, fault?.state === "blocked" ? fault.problem.table : undefined);
  const { verified } = target;
  const differences = knownDifferences(state);
  const attention = [
    ...attentionOf(link, state, differences),
    ...silentSides(context, state),
    ...expiringKeys(link, state, now),
  ];
  const equal =
    !leavesOut(attention) &&
    !target.unfollowed?.some(({ missing }) => missing) &&
    tables.some(({ apply }) => apply !== "procedure");
  const sync = state.ticket("sync");
  const comparing = state.ticket("verify") > (verified?.ticket ?? 0);
  const refusing = directions.find((direction) => standingFault(state, direction)?.state === "blocked");

  return {
    name: link.name,
    state: linkState,
    from: link.from.name,
    to: link.to.name,
    ...(fault && forLink(fault.problem, link.name)),
    twoWay: link.twoWay !== undefined,
    blocked: (state.paused && fault?.state === "blocked") || undefined,
    replayable: (refusing && standingFault(state, refusing)?.message !== undefined) || undefined,
    manual: link.every === "manual" || undefined,
    notStarted: (link.every === "manual" && !state.head && sync + state.ticket("resync") === 0) || undefined,
    syncing: (sync > 0 && outcomeOf(context, state, sync, true) === "pending") || undefined,
    verifying: isRepairing(state) ? "repair" : comparing ? "compare" : undefined,
    triedAt: time(refusing && state.target(refusing).lookedAt),
    captured: state.head?.number ?? 0,
    applied: target.applied?.number ?? 0,
    lagSeconds: Math.round(lagMs / 100) / 10,
    capturedAt: time(state.head && lastCapture(source)),
    appliedAt: time(target.applied?.at),
    parked: target.parked ?? 0,
    held: target.held ?? 0,
    retries: target.retries,
    conflicts: conflictsOf(state),
    attention,
    notes: [...(isDefined || fault ? [] : [RESTORABLE]), ...awaitingSetup(state), ...weakerGuarantees(link, tables)],
    tables,
    recent: directions
      .flatMap((direction) => state.target(direction).recent ?? [])
      .sort((a, b) => a.at.localeCompare(b.at)),
    verified: verified && { at: new Date(verified.at).toISOString(), found: verified.differences, differences, equal },
  };
}

function weakerGuarantees({ name, from }: Link, tables: readonly TableStatus[]): string[] {
  const byWatermark = tables.some(({ capture }) => capture === "watermark");
  // Compare capture sends a restored source's rows like any other change, so it needs no marker.
  const recorded = tables.filter(({ capture }) => capture !== "compare");
  const unmarked = from.readOnly || recorded.every(({ capture }) => capture === "watermark" || capture === "log");
  return [
    byWatermark &&
      "Watermark capture sees neither deletes nor rows dated before the latest one read; `rowferry verify` finds both.",
    unmarked &&
      recorded.length > 0 &&
      `rowferry writes nothing to this source, so it may not notice if the source is restored from a backup. Run \`rowferry resync ${name}\` after one.`,
  ].filter((note) => typeof note === "string");
}

/** Each table's state and progress, as the target has them. */
function tableStatuses(state: State, blocker?: string): TableStatus[] {
  const { applied, scanning = [] } = state.target("main");
  const reached = applied?.number ?? 0;
  const restarting = restartRequested(state);
  // What the target began before the link started afresh will be begun again.
  const begun = restarting || reached < (state.head?.epoch ?? 0) ? [] : scanning;
  const arrived = new Map(begun.map((entry) => [entry[0], progressOf(entry)]));

  return [...state.watermarks].flatMap(([name, { position }]): TableStatus[] => {
    const { method: capture, apply, scan, copied, resync = 0 } = position;
    if (!capture) return [];
    const requested = restarting || state.ticket(`resync ${name}`) > resync;
    const owed = requested || isLoading(position) || (copied?.batch ?? 0) > reached;
    const progress = requested ? undefined : arrived.get(name);
    const loading = progress ? "loading" : "queued";
    return [
      {
        name,
        state: name === blocker ? "blocked" : owed ? loading : scan ? "verifying" : "ok",
        capture,
        apply,
        ...((owed || scan) && { rowsRead: scan?.rows, ...progress }),
      },
    ];
  });
}

/** The part of a whole scan that each pass stands for. */
const SPANS: Record<Pass, readonly [from: number, to: number]> = {
  rows: [0, 1],
  hashes: [0, 0.4],
  "finer hashes": [0.4, 0.6],
  "differing rows": [0.6, 1],
};

function progressOf([, rowsArrived, expected, pass = "rows"]: ScanReport): Partial<TableStatus> {
  const comparing = pass.endsWith("hashes") || undefined;
  if (!expected) return { rowsArrived, comparing };
  const [from, to] = SPANS[pass];
  const rowsExpected = Math.max(expected, rowsArrived);
  return { rowsArrived, rowsExpected, comparing, progress: from + ((to - from) * rowsArrived) / rowsExpected };
}
