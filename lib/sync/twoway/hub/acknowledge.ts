/** The hub's acknowledgement to a branch's batch: stored with that batch, and sent with the next capture. */

import { collect } from "../../../model/chunks.ts";
import type { Database } from "../../../model/database.ts";
import type { Link } from "../../../model/link.ts";
import { type Key, pick, type Row } from "../../../model/values.ts";
import type { ApplySession } from "../../apply/session.ts";
import type { SectionWriter } from "../../capture/batch-writer.ts";
import type { Acknowledge } from "../../capture/read-source.ts";
import { type Reading, sendKeys } from "../../capture/reading.ts";
import type { Context } from "../../journal/context.ts";
import type { Stream } from "../../protocol/batch.ts";
import { isProvisional } from "../../protocol/ids.ts";
import { formerStream } from "../../protocol/older-formats.ts";
import { servedOf } from "../../protocol/requests.ts";
import type { State } from "../../protocol/state.ts";
import { targetIds } from "../../replica/id-map.ts";
import { ledgerName, readLedger } from "../../replica/ledger.ts";
import { MetadataStore } from "../../replica/metadata.ts";
import { readRowNotes } from "../../replica/row-notes.ts";
import { identifier, keyPositions, type LinkedTable } from "../../schema/linked-table.ts";
import type { SourceTable } from "../../schema/source-table.ts";
import { byEveryName, type TargetTable } from "../../schema/target-table.ts";
import { type Contribution, contributionRow } from "../additive/contributions.ts";
import { abridged, isDigest, knownName } from "../large-values.ts";
import { type Origin, originArchive } from "../origins.ts";

/** Rows for one of the acknowledgement's streams or, without one, keys whose present rows are to be sent. */
interface Entry {
  readonly table: string;
  readonly keys: readonly Row[];
  readonly stream?: Stream;
}

const entriesOf = (database: Database, linkId: string): MetadataStore<Entry> =>
  new MetadataStore(database, "answered", linkId);

/** The large values that the branch has in the rows of its last batch. */
const omitted = (database: Database, linkId: string): MetadataStore<true> =>
  new MetadataStore(database, "omitted", linkId);

/** Limits the large values left out of one acknowledgement, since a capture holds their names in memory. */
const MOST_OMITTED = 100_000;
/** The same limit for the rows that `divertChanges` looks out for. Any others are read and sent twice. */
const MOST_DIVERTED = 100_000;

export class Acknowledgement {
  readonly #session: ApplySession;
  readonly #batch: number;
  #entries = 0;

  constructor(session: ApplySession, batch: number) {
    this.#session = session;
    this.#batch = batch;
  }

  static async forgetLast({ database, transaction, context, target, ledger, ledgerName }: ApplySession): Promise<void> {
    if (ledger.omitted) await omitted(database, context.link.id).clear(transaction);
    ledger.omitted = undefined;
    await entriesOf(database, context.link.id).clear(transaction);
    for (const { linked } of target.tables)
      if (linked.ownIds) await targetIds(database, ledgerName, linked.id).clear(transaction);
  }

  async add(table: TargetTable, stream: Stream | undefined, rows: readonly Row[]): Promise<void> {
    const { database, transaction, context } = this.#session;
    if (rows.length > 0)
      await entriesOf(database, context.link.id).put(transaction, [
        [String(this.#entries++), { table: table.id, keys: rows, stream }],
      ]);
  }

  /**
   * Records large values that the branch has, so that the hub sends only their digests. `names` come from `knownName`.
   */
  async omit(names: readonly string[]): Promise<void> {
    const { database, transaction, context, ledger } = this.#session;
    const some = names.slice(0, MOST_OMITTED - (ledger.omitted ?? 0));
    await omitted(database, context.link.id).put(
      transaction,
      some.map((name) => [name, true]),
    );
    ledger.omitted = (ledger.omitted ?? 0) + some.length;
  }

  /** Records the new rows' origins. `said` is `EditsPart.origins`, and `keys` are the same rows' keys at the hub. */
  async addOrigins(table: TargetTable, said: readonly Row[], keys: readonly Key[]): Promise<void> {
    const { database, transaction, context } = this.#session;
    const origins = said.flatMap(([provisional = null, token = null, values = null], i): Origin[] => {
      const permanent = keys[i]?.[0] ?? null;
      return isProvisional(permanent) ? [] : [[provisional, token, values, permanent, this.#batch]];
    });
    if (origins.length === 0) return;
    const id = `${String(this.#batch).padStart(12, "0")} ${this.#entries}`;
    await originArchive(database, context.link.id).put(transaction, [
      [id, { table: table.id, at: context.now(), origins }],
    ]);
    await this.add(table, "origins", origins);
  }
}

/** The tables of the branch's last batch, if the hub has applied that batch and no capture has acknowledged it yet. */
export async function unacknowledgedTables(context: Context, state: State): Promise<string[]> {
  const database = await context.database(context.link.from.name);
  return database.readCommitted(async (reader) => {
    const { applied } = (await readLedger(database, reader, ledgerName(context.link.id, "up"))) ?? {};
    const tables = new Set<string>();
    for await (const page of applied && applied.number !== servedOf(state).ack
      ? entriesOf(database, context.link.id).pages(reader)
      : [])
      for (const [, { table }] of page) tables.add(table);
    return [...tables];
  });
}

/**
 * If the hub has applied a branch's batch later than `acknowledged`, sends the ids that the hub assigned and the hub's
 * row for every key of that batch. Those are read in the same snapshot as the hub's other changes, so no other change
 * arrives before them. A fresh start also brings the origins and contributions of earlier batches, since the branch may
 * be older than the journal.
 */
export const acknowledge: Acknowledge = async (reading, tables, acknowledged, expected) => {
  const { context, snapshot } = reading;
  const database = await context.database(context.link.from.name);
  if (expected) await snapshot.foreseeReads?.(() => collect(entriesOf(database, context.link.id).pages(snapshot)));
  const ledger = await readLedger(database, snapshot, ledgerName(context.link.id, "up"));
  const { applied, declined } = ledger ?? {};
  if (!applied || applied.number === acknowledged) return undefined;
  if (ledger?.omitted) await omitKnownValues(reading, database);
  const afresh = acknowledged === 0 || applied.number > acknowledged + 1;
  const opened = tables.map((table): Opened => ({ table, section: reading.writer.section(table), sent: new Set() }));
  await divertChanges(reading, database, opened);
  const send = (): Promise<void> => sendAcknowledgement(reading, database, opened, afresh);
  return { ...applied, declined, send };
};

/** One table's section of the acknowledgement, and the names of the rows that it has. */
interface Opened {
  readonly table: SourceTable;
  readonly section: SectionWriter;
  readonly sent: Set<string>;
}

/**
 * Merging the branch's rows has changed them at the hub, so the capture meets them among its changes. They go into the
 * acknowledgement from there, so that each is read and sent once.
 */
async function divertChanges(reading: Reading, database: Database, opened: readonly Opened[]): Promise<void> {
  const { context, snapshot, writer } = reading;
  const sections = byEveryName(opened, ({ table }) => table);
  const named = new Set<string>();
  for await (const page of entriesOf(database, context.link.id).pages(snapshot)) {
    for (const [, entry] of page) {
      const table = sections.get(entry.table)?.table;
      if (!table || (entry.stream ?? formerStream(entry)) || named.size > MOST_DIVERTED) continue;
      for (const key of entry.keys) named.add(rowName(table, key));
    }
  }
  writer.divert = async (table, rows) => {
    const { section, sent } = sections.get(table.id) as Opened;
    const positions = keyPositions(table);
    const identify = identifier(context.link, table);
    const [own, others]: [Row[], Row[]] = [[], []];
    for (const row of rows) {
      const key = pick(row, positions);
      const isNamed = named.has(rowName(table, key));
      if (isNamed) sent.add(identify(key));
      (isNamed ? own : others).push(row);
    }
    await section.add("upserts", own);
    return others;
  };
}

const rowName = ({ id }: LinkedTable, key: Key): string => `${JSON.stringify(key)} ${id}`;

/**
 * Makes the whole batch send digests for large values that the branch has, since its rows may come back among the hub's
 * changes and pages as well as in the acknowledgement.
 */
async function omitKnownValues({ context: { link }, snapshot, writer }: Reading, database: Database): Promise<void> {
  const known = new Set<string>();
  for await (const page of omitted(database, link.id).pages(snapshot)) for (const [name] of page) known.add(name);
  writer.abridge = (table, row) => {
    const short = abridged(table, row);
    if (short === row) return row;
    const key = identifier(link, table)(pick(row, keyPositions(table)));
    return short.map((value, i) =>
      isDigest(value) && known.has(knownName(table.id, key, value.digest)) ? value : (row[i] ?? null),
    );
  };
}

function unsent(link: Link, { table, sent }: Opened, keys: readonly Key[]): Key[] {
  const identify = identifier(link, table);
  return keys.filter((key) => !sent.has(identify(key)));
}

async function sendAcknowledgement(
  reading: Reading,
  database: Database,
  opened: readonly Opened[],
  afresh: boolean,
): Promise<void> {
  const { context, snapshot } = reading;
  const name = ledgerName(context.link.id, "up");
  const sections = byEveryName(opened, ({ table }) => table);
  for await (const page of entriesOf(database, context.link.id).pages(snapshot)) {
    for (const [, entry] of page) {
      const { table: id, keys, stream = formerStream(entry) } = entry;
      const open = sections.get(id);
      if (open && !stream) await sendKeys(reading, open.table, open.section, unsent(context.link, open, keys));
      else if (stream && !(afresh && (stream === "origins" || stream === "tallies")))
        await open?.section.add(stream, keys);
    }
  }
  for await (const page of afresh ? originArchive(database, context.link.id).pages(snapshot) : []) {
    for (const [, { table, origins }] of page) await sections.get(table)?.section.add("origins", origins);
  }
  for (const { table, section } of opened) {
    if (afresh && table.additive.length > 0) {
      const noted = { id: table.id, identify: identifier(context.link, table) };
      const contributions = readRowNotes<Contribution>({ context, database, reader: snapshot }, "tallies", noted);
      for await (const page of contributions.pages()) await section.add("tallies", page.map(contributionRow));
    }
    if (table.ownIds && section.bytes > 0) {
      for await (const pairs of targetIds(database, name, table.id).pages(snapshot)) await section.add("ids", pairs);
    }
    await section.close({ reason: "ack" });
  }
}
