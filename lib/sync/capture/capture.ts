/** Numbers the next batch, has it read, and publishes it. Any number of captures may race. */

import { Refused } from "../../model/errors.ts";
import { bundleBacklog } from "../journal/bundles.ts";
import type { Context } from "../journal/context.ts";
import { restartRequested } from "../protocol/requests.ts";
import { nextPage } from "../protocol/scans.ts";
import type { State } from "../protocol/state.ts";
import { resolveSource } from "../replica/linked-tables.ts";
import { bindSource } from "../schema/source-table.ts";
import { BatchWriter } from "./batch-writer.ts";
import { type Acknowledge, readSource } from "./read-source.ts";
import type { Comparer } from "./reading.ts";
import { Restored } from "./restore-markers.ts";
import { bySource } from "./sources/choose.ts";
import { advance, moved, moveWatermarks } from "./watermarks.ts";

/** How one try at a capture ended. */
export interface Captured {
  /** Another try should follow at once: for the next page, or because this one was overtaken. */
  readonly more: boolean;
  /** Set once everything in the source is in the journal, up to this batch. */
  readonly completeAt?: number;
  /** A branch has more pieces of a backlog to send, each once the last is acknowledged. */
  readonly backlog?: boolean;
  /** As in `SourceReport`. */
  readonly sentThrough?: number;
  readonly notes?: readonly string[];
}

const AGAIN: Captured = { more: true };

/** Reads all of a link's tables in one snapshot and publishes what has changed as the next batch. */
export async function capture(
  context: Context,
  state: State,
  comparer: Comparer,
  acknowledge?: Acknowledge,
): Promise<Captured> {
  const resolved = await resolveSource(context, state);
  if (!state.settled && (await catchUp(context, state, state.head?.number ?? 0))) return AGAIN;

  const start = restartRequested(state) || !state.settled ? "reload" : state.head ? undefined : "load";
  // A target can be ahead of a journal that was set back, and it only ever moves to a higher number.
  // A first load removes nothing, so it cannot fix such a target. It keeps the number 1, which that target refuses.
  // guard: numbered above target
  const taken = start === "reload" ? [state.get("reload")?.after ?? 0, state.target("main").applied?.number ?? 0] : [];
  const next = { number: Math.max(state.head?.number ?? 0, ...taken) + 1, id: context.newId() };
  const writer = new BatchWriter(context.journal, next, context.limits);

  const database = await context.database(context.link.from.name);
  let options = {};
  for (const [source, tables] of bySource(resolved.tables))
    options = { ...options, ...(await source.prepare?.(context, database, tables)) };
  const request = { context, state, resolved, database, writer, start, comparer, acknowledge } as const;
  const read = await database
    .read((snapshot) => readSource(request, snapshot), options)
    .catch(async (error: unknown) => {
      await writer.discard();
      // The watermarks may be behind the journal. Each batch that they then passed would ask for a resync of its own.
      // guard: restore at journal's end
      if (error instanceof Restored && (await catchUp(context, state, (state.head?.number ?? 0) + 1))) return undefined;
      // A statement that fails on a changed schema says less about the change than the catalog does.
      if (error instanceof Refused) bindSource(context.link, resolved.tables, await database.describe());
      throw error;
    });
  if (!read) {
    await writer.discard();
    return AGAIN;
  }

  const { manifest, planner, given, notes, empty } = read;
  const { loading } = manifest.batch;
  if (empty) {
    await given?.record(database);
    await advance(context, state, moved(state, manifest.closing), manifest.mark);
    return { more: false, completeAt: loading ? undefined : state.head?.number, notes };
  }

  // guard: parts before manifest
  await writer.finish();
  await given?.record(database, manifest);
  if (!(await context.journal.publish(manifest))) {
    const winner = await context.journal.manifest(next.number);
    // A retried request can lose to its own first try.
    // guard: own retry
    if (winner?.batch.id !== next.id) await writer.discard();
    // guard: loser catches up
    if (winner) await moveWatermarks(context, winner, state);
    return AGAIN;
  }
  await moveWatermarks(context, manifest, state);
  await bundleBacklog(context, state, next.number);

  const link = context.link.name;
  for (const reload of planner.reloads) context.report({ type: "reloading", link, ...reload });
  context.report({ type: "captured", link, batch: next.number, rows: manifest.rows, loading });
  const more = planner.hasBacklog || nextPage(Object.values(manifest.closing), state) === "now";
  return { more, completeAt: loading ? undefined : next.number, notes };
}

/** Moves the watermarks to a batch that some other capture published, and says whether there is one. */
async function catchUp(context: Context, state: State, number: number): Promise<boolean> {
  const manifest = await context.journal.manifest(number);
  if (manifest) await moveWatermarks(context, manifest, state);
  return manifest !== undefined;
}
