/** Finds where a branch may have changed, and fills the outbox. */

import { collect, slices } from "../../model/chunks.ts";
import type { Database, Snapshot, Tracked, TrackingStats } from "../../model/database.ts";
import { Refused } from "../../model/errors.ts";
import { type Key, type Row, sizeOf } from "../../model/values.ts";
import type { KeyChange } from "../apply/key-changes.ts";
import { keyChanges } from "../apply/key-changes.ts";
import type { ApplySession } from "../apply/session.ts";
import { hasExpired, mayBeTruncated } from "../capture/sources/tracking.ts";
import { SETUP_REMEDY } from "../protocol/definition.ts";
import { digest } from "../protocol/digest.ts";
import type { TrackingPosition } from "../protocol/position.ts";
import type { Branch } from "../replica/ledger.ts";
import { namesOf } from "../schema/linked-table.ts";
import type { TargetTable } from "../schema/target-table.ts";
import { basesOf, withheldOf } from "./bases.ts";
import type { Edit } from "./edits.ts";
import { type Found, findEdits, isNumberedByHub, type Occasion } from "./find-edits.ts";
import { moveBases } from "./move-rows.ts";
import { originsOf, valuesDigest } from "./origins.ts";
import { type Outbox, unsentKeyChanges } from "./outbox.ts";
import { Spool } from "./spool.ts";
import { withTallies } from "./tallies.ts";
import { trackedAtBranch, UNREAD } from "./tracking.ts";

export interface BranchTable {
  readonly table: TargetTable;
  readonly tracked: Tracked;
  readonly position: TrackingPosition;
  /** `some`: the log says which keys may have changed. `all`: it cannot, so every row is compared with its base. */
  readonly look: "none" | "some" | "all";
  /**
   * The table may have been truncated or made anew. Rows that are gone without a logged change are then fetched again,
   * since sending them as deletes would empty the hub as well.
   */
  readonly wiped: boolean;
  /** The log does not have every change, so a row that is fetched again may have been deleted on purpose. */
  readonly inDoubt: boolean;
}

export async function inspectBranch(
  database: Database,
  snapshot: Snapshot,
  tables: readonly TargetTable[],
  branch?: Branch,
): Promise<BranchTable[]> {
  const tracked = tables.map((table) => trackedAtBranch(database, table, branch?.positions[table.id]?.version));
  const stats = await snapshot.trackingStats(tracked);
  // Formats 1 and 2 kept the bases of a table that had left, so one that has returned since may be another by now.
  const unknown = Object.keys(branch?.positions ?? {}).length > 0 ? { incarnation: "" } : UNREAD;
  return tables.map((table, i): BranchTable => {
    const before: TrackingPosition = branch?.positions[table.id] ?? unknown;
    const trackingStats = stats[i] as TrackingStats;
    if (trackingStats.incarnation === undefined) {
      throw new Refused({
        code: "tracking-off",
        table: table.id,
        cause: "The branch's changes are not being recorded.",
        remedy: SETUP_REMEDY,
      });
    }
    const replaced = (before.incarnation ?? trackingStats.incarnation) !== trackingStats.incarnation;
    const wiped = replaced || mayBeTruncated(before, trackingStats);
    // guard: expiry at a branch
    const expired = hasExpired(before, trackingStats);
    const unread = before.version === undefined;
    const lost = unread || wiped || expired;
    const position = {
      version: trackingStats.version,
      incarnation: trackingStats.incarnation,
      occupied: trackingStats.rows > 0,
    };
    return {
      table,
      tracked: tracked[i] as Tracked,
      position,
      wiped,
      inDoubt: replaced ? trackingStats.rows > 0 || (expired && !unread) : expired || unread,
      look: lost ? "all" : trackingStats.changed > 0 ? "some" : "none",
    };
  });
}

/** Capture only says where to look. What is sent is decided by comparing rows with their bases. */
export async function gather(
  session: ApplySession,
  snapshot: Snapshot,
  outbox: Outbox,
  inspected: BranchTable,
): Promise<void> {
  const { table, tracked, look, wiped, inDoubt } = inspected;
  const keyOf = table.keyPicker(namesOf(table.linked.columns));
  const spool = new Spool(session);
  const [gone, numbered] = [spool.rows(), spool.rows()];
  // These wait for their stamps, which cannot be read while the snapshot is streaming.
  const counting = spool.of<Edit>(({ base = [], row = [] }) => sizeOf(base) + sizeOf(row));
  const consider = async (found: readonly Found[], occasion: Occasion): Promise<void> => {
    const edits = await findEdits(session, table, found, occasion, outbox.number);
    await (table.linked.counters.length > 0 ? counting.add(edits) : outbox.add(table, edits));
    await numbered.add(
      edits
        .filter((edit) => isNumberedByHub(table, edit))
        .map(({ key, row = [] }) => [...key, valuesDigest(table, row)]),
    );
  };
  const lookAt = async (keys: readonly Key[], occasion: Occasion): Promise<void> => {
    for (const some of slices(keys, table.pageSize.rows)) {
      const rows = new Map<number, Row>(await collect(snapshot.lookup(tracked.projection, some)));
      const found = some.map((key, i): Found => {
        const row = rows.get(i);
        // A looser collation than the hub's finds a row that stands for another key.
        return row && table.identify(keyOf(row)) === table.identify(key) ? [keyOf(row), row] : [key, undefined];
      });
      await consider(found, occasion);
      table.pageSize.learnFrom([...rows.values()]);
    }
  };

  outbox.keyChanges = await keyChangesOf(session, snapshot, inspected);
  if (look === "some" || wiped) {
    // A key that is gone waits, since a later row may have it in another spelling.
    for await (const changes of snapshot.changes(tracked)) {
      await consider(
        changes.flatMap(([, row]): Found[] => (row ? [[keyOf(row), row]] : [])),
        "logged",
      );
      await gone.add(changes.filter(([, row]) => !row).map(([key]) => key));
    }
  }
  if (look === "all")
    for await (const rows of snapshot.scan(tracked.projection))
      await consider(
        rows.map((row) => [keyOf(row), row]),
        "scanned",
      );
  for await (const keys of gone.read())
    await consider(
      keys.map((key) => [key, undefined]),
      // The log names a key, but not what was done to it, and a TRUNCATE may have followed.
      wiped ? "scanned" : "logged",
    );
  if (look === "all") {
    const occasion = !wiped ? "scanned" : inDoubt ? "recover in doubt" : "recover";
    for await (const page of basesOf(session, table).pages(session.transaction))
      await lookAt(
        page.map(([, { key }]) => key),
        occasion,
      );
  }

  const withheld = withheldOf(session, table);
  for await (const page of withheld.pages(session.transaction)) {
    const keys = page.map(([, key]) => key).filter((key) => key.length === table.keyNames.length);
    const here = await session.ids.toTarget(table, table.keyNames, keys);
    await lookAt(
      here.filter((key) => key !== undefined),
      "ask",
    );
    await outbox.add(
      table,
      keys.filter((_, i) => !here[i]).map((key) => ({ key })),
    );
    await withheld.remove(
      session.transaction,
      page.map(([name]) => name),
    );
  }

  // Each question about stamps reads all of the table's log.
  for await (const edits of counting.readInBulk())
    await outbox.add(table, await withTallies(session, table, edits, (keys) => snapshot.changeStamps(tracked, keys)));
  for await (const rows of numbered.readInBulk()) {
    for (const origins of slices(await originsOf(snapshot, tracked, rows), session.context.limits.partRows))
      await outbox.put(table, { edits: [], origins });
  }
  await spool.close();
}

/** Those that the hub has yet to take, followed to the keys that the rows have now, and then the new ones. */
async function keyChangesOf(
  session: ApplySession,
  snapshot: Snapshot,
  { table, tracked, look }: BranchTable,
): Promise<KeyChange[]> {
  const logged = look === "some" ? await toNewKeys(session, table, await snapshot.rekeyed(tracked)) : [];
  if (table.linked.ownIds) {
    // The hub need not hear of another mapped id.
    const renamed = await session.ids.rename(
      table,
      "target",
      logged.map((change) => change.flat()),
    );
    await moveBases(session, table, keyChanges(table, renamed));
    return [];
  }
  const keys = await session.ids.toSource(table, table.keyNames, logged.flat(), true);
  const fresh = logged.map((_, i): KeyChange => [keys[2 * i] ?? [], keys[2 * i + 1] ?? []]);
  const unsent = await unsentKeyChanges(session, table).one(session.transaction, "all");
  if (!unsent) return fresh;
  await unsentKeyChanges(session, table).clear(session.transaction);
  const next = new Map(fresh.map(([from, to]) => [table.identify(from), to]));
  return [...unsent.map(([from, to]): KeyChange => [from, next.get(table.identify(to)) ?? to]), ...fresh];
}

/** A pair may be an update beside another row's delete. Its second key is then one that the hub has, or has refused. */
async function toNewKeys(
  session: ApplySession,
  table: TargetTable,
  changes: readonly KeyChange[],
): Promise<KeyChange[]> {
  const { transaction, ids } = session;
  const keys = changes.map(([, to]) => to);
  const bases = await basesOf(session, table).get(transaction, keys.map(table.identify));
  const sent = await ids.toSource(table, table.keyNames, keys, true);
  const withheld = await withheldOf(session, table).get(
    transaction,
    sent.map((key) => digest(key)),
  );
  return changes.filter((_, i) => !bases[i]?.values && !withheld[i]);
}
