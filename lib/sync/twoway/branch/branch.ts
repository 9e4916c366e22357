/** Applies a batch from the hub without overwriting anything that the branch has yet to send. */

import { collect } from "../../../model/chunks.ts";
import type { Row } from "../../../model/values.ts";
import { resumeForeignKeys, suspendForeignKeys } from "../../apply/constraints/foreign-keys.ts";
import { keyChanges } from "../../apply/key-changes.ts";
import type { Receiver } from "../../apply/receiver.ts";
import { parkSetAside } from "../../apply/recovery/parked.ts";
import { Retry } from "../../apply/recovery/retry-strategy.ts";
import { numberReferenced } from "../../apply/referenced.ts";
import { followIdChanges, rekeyedIn } from "../../apply/rekeyed.ts";
import { markSeen, sweeps } from "../../apply/scans.ts";
import { whyKeepReplaced } from "../../apply/sections.ts";
import type { ApplySession } from "../../apply/session.ts";
import type { Sections } from "../../apply/work.ts";
import { writeAll } from "../../apply/write.ts";
import type { Manifest, Section } from "../../protocol/batch.ts";
import { branchOf } from "../../replica/ledger.ts";
import { Scratch } from "../../replica/scratch.ts";
import type { TargetTable } from "../../schema/target-table.ts";
import { takeCountedParts } from "../additive/branch.ts";
import { hasContributions } from "../additive/contributions.ts";
import { Drift } from "../additive/drift.ts";
import { countHeldRows } from "../additive/held-sums.ts";
import { noteRecounted, offerContributions, takeContributions } from "../additive/restores.ts";
import { Descendants } from "../descendants.ts";
import { inPieces } from "../pieces/hub-batch.ts";
import { sweptNow } from "../pieces/sweep.ts";
import { restUnsettled, Waking } from "../resting/rest.ts";
import { branchTables } from "../tables.ts";
import { showForgottenHeld, showHeld, takeAcknowledgement } from "./acknowledgements.ts";
import { adoptedRows } from "./adopt.ts";
import { mayMoveRows } from "./echoes.ts";
import { noteEmptyTables } from "./own-writes.ts";
import { recallSurvivors } from "./surviving-rows.ts";
import { TableMerge } from "./table.ts";

export const branchReceiver: Receiver = { shared: true, tables: branchTables, receive: mergeAtBranch, inPieces };

async function mergeAtBranch(session: ApplySession, manifest: Manifest, sections: Sections): Promise<void> {
  const { context, ledger } = session;
  const swept = sweeps(session);
  const scratch = new Scratch(session);
  const tables = [...new Set([...sections.map(([table]) => table), ...swept.map(({ table }) => table)])];
  await suspendForeignKeys(
    session,
    tables.map(({ table }) => table.name),
  );
  // A branch's edit can bring back a row that the hub lacks, but under `hubWins` only one whose insert was refused.
  const mayRevive = context.link.twoWay !== "hubWins" || sections.some(([, { parts }]) => parts.refused);
  const descendants = mayRevive ? new Descendants(session, scratch) : undefined;
  const drift = context.link.twoWay !== "hubWins" ? new Drift(session) : undefined;
  if (descendants && manifest.ack !== undefined) await recallSurvivors(session, descendants, drift);

  // 1. Take the acknowledgement of the batch in flight, and whatever a restore at either end calls for.
  const hasTotals = session.target.tables.some(hasContributions);
  if ((manifest.batch.restored ?? 0) > (ledger.applied?.number ?? 0)) {
    ledger.restored = true;
    if (hasTotals) await offerContributions(session);
  }
  const sent = ledger.branch?.inFlight?.rows;
  const acknowledged = await takeAcknowledgement(session, manifest, sections);
  const partlyCounted = hasTotals && acknowledged ? await takeCountedParts(session, sections) : 0;
  const recounted = hasTotals && (await takeContributions(session, manifest, sections, acknowledged));
  // The hub has taken nothing of a batch that it declined, so none of the branch's edits can be among its rows.
  const forgotten = manifest.ack !== undefined && !manifest.declined && !acknowledged;
  await followIdChanges(session, sections);

  // 2. Decide each of the hub's rows against the branch's, by the rules in `merge.ts`.
  await noteEmptyTables(session, sections);
  const waking = await Waking.open(session);
  const hasEchoes = acknowledged && !mayMoveRows(sections);
  const merges = new Map(
    tables.map((table) => [
      table,
      new TableMerge(session, table, scratch, { acknowledged, forgotten, hasEchoes, descendants, drift, waking }),
    ]),
  );
  for (const [table, section] of sections) await takeSection(session, table, section, merges.get(table) as TableMerge);
  for (const { table, deletes, keepAs } of await sweptNow(session, manifest, swept)) {
    for await (const keys of deletes?.() ?? []) await merges.get(table)?.take({ keys, keepAs });
  }
  if ((await descendants?.findFollowers())?.size) throw new Retry();

  // 3. Write the rows, and then their bases.
  await numberReferenced(session, sections);
  const works = [...merges.values()].map((merge) => merge.work());
  await writeAll(session, works);
  await resumeForeignKeys(session);
  // A refused row is parked only for `status` to show. Its key is withheld, so the hub will send the row again.
  await parkSetAside(session);
  for (const merge of merges.values()) await merge.storeBases();
  await drift?.store();

  // 4. Note what the next batch must tell the hub, and which rows are still unsettled.
  // The hub lists a row as leaving until the branch's next batch, even one that the branch had deleted itself.
  const departed = [...works.filter(({ deletes }) => deletes), ...swept].map(({ table }) => table);
  for (const [table, { parts, reason }] of sections) if (parts.deletes && reason !== "ack") departed.push(table);
  if (departed.some(({ linked }) => linked.hubFilter)) branchOf(ledger).dropped = true;
  const wasHolding = Boolean(ledger.held);
  const held = acknowledged ? await showHeld(session, sections) : 0;
  await waking?.store();
  if (recounted && !manifest.declined) await showForgottenHeld(session, sections);
  if (recounted) noteRecounted(session, manifest);
  const countingHeld = hasTotals && (wasHolding || ledger.held) ? await countHeldRows(session, sections) : 0;
  if (acknowledged) await restUnsettled(session, sections);
  const unsettled = held + session.refusals.setAside.size + partlyCounted + countingHeld;
  if (acknowledged && (sent ?? 0) <= unsettled && sections.every(([, { reason }]) => reason === "ack"))
    ledger.retries = (ledger.retries ?? 0) + 1;
  if (!session.loading) ledger.restored = undefined;
  await scratch.close();
}

async function takeSection(
  session: ApplySession,
  table: TargetTable,
  section: Section,
  merge: TableMerge,
): Promise<void> {
  const { journal } = session.context;
  const { columns, parts, reason } = section;
  const keepAs = session.ledger.restored || reason === "repair" ? whyKeepReplaced(session, table, section) : undefined;
  merge.keyChanges.expect(keyChanges(table, await rekeyedIn(session, table, section)));
  for await (const rows of journal.read(parts.referenced)) await recognise(session, table, columns, rows);
  for await (const rows of journal.read(parts.upserts)) {
    await recognise(session, table, columns, rows);
    await markSeen(session, table, rows, columns);
    await merge.take({ keys: rows.map(table.keyPicker(columns)), rows, columns, reason, keepAs });
  }
  const refused = new Set((await collect(journal.read(parts.refused))).map((key) => table.identify(key)));
  for await (const keys of journal.read(parts.deletes)) await merge.take({ keys, reason, refused, keepAs });
}

/** Maps the rows that the branch already has under ids of its own, so that they are merged and not doubled. */
async function recognise(
  session: ApplySession,
  table: TargetTable,
  columns: readonly string[],
  rows: readonly Row[],
): Promise<void> {
  const { ownIds, rule, matchOn } = table.linked;
  if (!ownIds || rule.ids !== "mapped") return;
  if (matchOn) await session.ids.recognise(table, columns, rows);
  else if (session.ledger.adopted?.includes(table.id))
    await session.ids.recognise(table, columns, rows, adoptedRows(session, table, columns));
}
