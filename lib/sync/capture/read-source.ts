/** Reads one snapshot of a source into one batch. */

import type { Database, Snapshot } from "../../model/database.ts";
import type { Table } from "../../model/schema.ts";
import { identical } from "../../model/values.ts";
import type { Context } from "../journal/context.ts";
import type { Batch, Manifest } from "../protocol/batch.ts";
import { Drifted } from "../protocol/definition.ts";
import { bringsRows } from "../protocol/position.ts";
import { planVerification, repairRequested, servedOf } from "../protocol/requests.ts";
import { lastCompared } from "../protocol/scans.ts";
import type { State } from "../protocol/state.ts";
import { ledgerName } from "../replica/ledger.ts";
import { absenceNotes, driftWithReturned } from "../schema/absent.ts";
import type { Resolved } from "../schema/linked-table.ts";
import { bindDefined, type Source, type SourceTable } from "../schema/source-table.ts";
import type { BatchWriter } from "./batch-writer.ts";
import { featuresOf } from "./features.ts";
import { GivenRows } from "./given-rows.ts";
import { readIdentities } from "./identities.ts";
import { BatchPlanner } from "./planner.ts";
import type { Positions } from "./positions.ts";
import type { Comparer, Reading } from "./reading.ts";
import { References } from "./references.ts";
import { expectedMarkers, Restored, RestoreMarkers } from "./restore-markers.ts";
import { readUpstream, triggersThatRan } from "./triggers.ts";
import { moved } from "./watermarks.ts";

/**
 * Finds the hub's acknowledgement of a branch's batch later than `acknowledged`, if there is one. `send` adds it. It is
 * `expected` once the hub has reported such a batch.
 */
export type Acknowledge = (
  reading: Reading,
  tables: readonly SourceTable[],
  acknowledged: number,
  expected: boolean,
) => Promise<(Pick<Batch, "number" | "id"> & Pick<Manifest, "declined"> & { send(): Promise<void> }) | undefined>;

interface ReadRequest {
  readonly context: Context;
  readonly state: State;
  readonly resolved: Resolved;
  readonly database: Database;
  readonly writer: BatchWriter;
  readonly start: Manifest["start"];
  readonly comparer: Comparer;
  readonly acknowledge?: Acknowledge;
}

interface SourceRead {
  readonly manifest: Manifest;
  readonly planner: BatchPlanner;
  readonly given?: GivenRows;
  readonly notes: readonly string[];
  /** The batch would tell the target nothing, and is not published. */
  readonly empty: boolean;
}

/** Undefined if the watermarks or the schema that the read started from turn out to be stale. */
export async function readSource(request: ReadRequest, snapshot: Snapshot): Promise<SourceRead | undefined> {
  const { context, state, resolved, database, writer, start, comparer } = request;
  const { link } = context;
  const next = writer.batch;
  const capturedAt = context.now();
  const catalog = await snapshot.catalog([]);
  const source = bindDefined(link, resolved, catalog);
  const drift = driftWithReturned(link, resolved.definition, source, catalog);
  if (drift && drift !== context.cache.examined?.drift) throw new Drifted(drift);
  if (!drift) context.cache.examined = undefined;
  const { tables, listed, mapped, hasMarkers, naming } = featuresOf(context, source, catalog);
  const given = listed && new GivenRows(context, listed);
  const reading = { context, snapshot, writer, given, comparer, lastProblem: state.source("main").fault?.problem };
  const markers = hasMarkers ? new RestoreMarkers(database, link.id) : undefined;
  const acknowledged = start ? 0 : servedOf(state).ack;
  const expectsAck = (state.target("up").applied?.number ?? 0) > acknowledged;
  await snapshot.foreseeReads?.(async () => {
    await markers?.allPresent(snapshot, expectedMarkers(state));
    await request.acknowledge?.(reading, tables, acknowledged, expectsAck);
    if (naming) await readUpstream(database, snapshot);
  });
  const planner = await new BatchPlanner(reading, state, tables).check();
  const { positions } = planner;

  const restored =
    planner.isRewound(hasMarkers) || (markers && !(await markers.allPresent(snapshot, expectedMarkers(state))));
  // Both are also what a capture sees when another has moved the watermarks on, and pruned behind them.
  // guard: stale watermarks
  if ((restored || planner.expired) && !state.sameWatermarks(await context.store.read())) return undefined;
  if (restored && !new Restored(state).acceptedIn(state)) throw new Restored(state);

  const repair = !start && repairRequested(state) ? await comparer.repair(reading, tables) : undefined;
  await planner.plan(start, repair?.beyond ?? [], resolved.definition.revision);
  const verification = planVerification(state, start, positions.loading);
  if (verification.begins) planner.beginVerification();
  const copies = positions.loading;
  // A reload sweeps only once every table has been read, so the target is not whole until the last copy has ended.
  const wholeAt = state.head?.wholeAt ?? (state.head?.loading ? next.number : (state.head?.lastLoad ?? 0));
  const lacksRows = wholeAt > (state.head?.number ?? 0) || Object.values(positions.closing).some(bringsRows);

  const ack = await request.acknowledge?.(reading, tables, acknowledged, expectsAck);
  const references = mapped && new References(tables, mapped, positions);
  writer.onRows = (table, stream, rows) => {
    references?.note(table, stream, rows);
    given?.note(table, stream, rows);
  };
  await planner.read(start);
  await references?.send(reading);
  await repair?.send();
  await ack?.send();

  const sent = await describeRead(request, snapshot, source);
  if (!sent) return undefined;

  const compares = writer.sections.some(({ page }) => page?.purpose === "verify");
  const verifies = verification.runs && (compares || !positions.verifying);
  const batch: Batch = {
    ...next,
    capturedAt,
    epoch: start ? next.number : (state.head?.epoch ?? 0),
    restored: restored ? next.number : state.head?.restored,
    loading: positions.loading || planner.hasBacklog,
    lastLoad: copies ? next.number : (state.head?.lastLoad ?? 0),
    wholeAt: lacksRows ? next.number + Number(positions.loading) : wholeAt,
    compared:
      compares || start ? { at: capturedAt, tookMs: start ? 0 : context.now() - capturedAt } : lastCompared(state),
    served: {
      ...servedOf(state),
      ...verification.served,
      resync: state.ticket("resync"),
      reload: state.ticket("reload"),
      // A restored hub may apply the branch's first batch again, and must then acknowledge it again.
      ack: ack?.number ?? acknowledged,
    },
    watermarks: Object.keys(positions.closing).length,
  };
  const empty = writer.sections.length === 0 && !start && !verifies && isLikeHead(batch, positions, state);
  const mark = markers && (!empty || moved(state, positions.closing).length > 0) ? next.id : undefined;
  if (mark) await markers?.leave(snapshot, mark, capturedAt);

  const manifest: Manifest = {
    batch,
    previous: state.head?.id,
    revision: resolved.definition.revision,
    mark,
    closing: positions.closing,
    sections: writer.sections,
    rows: writer.rows,
    start,
    verification: verifies ? (positions.verifying ? "continues" : "ends") : undefined,
    ack: ack?.id,
    declined: ack?.declined,
    counters: sent.counters,
    triggers: sent.triggers,
  };
  const notes = [...absenceNotes(link, resolved.definition, catalog), ...sent.notes];
  return { manifest, planner, given, notes, empty };
}

/**
 * What the target must know of the tables that were read, beside their rows. The catalog may have been cached, so they
 * are checked again first. Undefined if one has changed.
 */
async function describeRead(
  { context, resolved, database, writer }: ReadRequest,
  snapshot: Snapshot,
  before: Source,
): Promise<(Pick<Source, "notes"> & Pick<Manifest, "triggers" | "counters">) | undefined> {
  const { link } = context;
  const read = new Set(writer.sections.map(({ table }) => table));
  const tablesRead = ({ tables }: Source): Table[] =>
    tables.filter(({ id }) => read.has(id)).map(({ projection }) => projection.table);
  const shapes = ({ tables }: Source): string => JSON.stringify(tables.map(({ projection }) => projection.columns));
  const catalog = await snapshot.catalog(tablesRead(before).map(({ name }) => name));
  const after = bindDefined(link, resolved, catalog);
  if (after !== before && shapes(after) !== shapes(before)) return undefined;
  if (read.size === 0) return after;

  const { naming, numbered } = featuresOf(context, after, catalog);
  const triggers =
    naming && (await triggersThatRan(database, snapshot, tablesRead(after), naming, ledgerName(link.id, "up")));
  const counters = numbered && (await readIdentities(snapshot, numbered, read));
  return { notes: after.notes, triggers: triggers?.length ? triggers : undefined, counters };
}

function isLikeHead(batch: Batch, { closing }: Positions, { head, watermarks }: State): boolean {
  const same = (["loading", "served", "watermarks"] as const).every((key) => identical(batch[key], head?.[key]));
  return same && Object.keys(closing).every((name) => watermarks.has(name));
}
