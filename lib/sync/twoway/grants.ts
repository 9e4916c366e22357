import { collect } from "../../model/chunks.ts";
import type { Database, Filter, Projection, Transaction } from "../../model/database.ts";
import { type Key, pick } from "../../model/values.ts";
import type { Manifest, Section } from "../protocol/batch.ts";
import { storedName } from "../replica/collections.ts";
import { MetadataStore } from "../replica/metadata.ts";
import { scanInPages } from "../replica/paging.ts";
import { followersOf, keyPositions, type LinkedTable } from "../schema/linked-table.ts";
import type { SourceTable } from "../schema/source-table.ts";
import type { Context } from "../store/context.ts";

export const hasGrants = (table: LinkedTable, tables: readonly LinkedTable[]): boolean =>
  table.where?.parent !== undefined || table.hubFilter?.parent !== undefined || followersOf(table, tables).length > 0;

/** The names under which the keys are recorded: of rows that the branch has, and of those that it has been told to drop. */
export function grantNames(link: string, table: string): [given: string, leaving: string] {
  return [storedName("given", link, table), storedName("leaving", link, table)];
}

/** The rows that the branch may write: its slice, the rows that it has been given, and their descendants. */
export function writable(link: string, { id, where, follows, key }: LinkedTable): Filter | undefined {
  const parent = follows && where?.parent && { ...where.parent, where: writable(link, follows.parent) as Filter };
  return where && { ...where, parent, orSeen: { scans: grantNames(link, id), key } };
}

export class Grants {
  readonly #context: Context;
  readonly #transaction: Transaction;
  readonly #store: MetadataStore<number>;
  /** The batch by which the branch will have been told of every row that is leaving. */
  #lastDeparture = 0;
  /** The highest number that a capture has tried to publish. */
  #lastCapture = 0;

  /** Waits for whoever else has the link's grants open. */
  static async open(context: Context, database: Database, transaction: Transaction): Promise<Grants> {
    const grants = new Grants(context, database, transaction);
    const [last, captured] = await grants.#store.get(transaction, ["last", "captured"], { lock: true });
    grants.#lastDeparture = last ?? 0;
    grants.#lastCapture = captured ?? 0;
    return grants;
  }

  private constructor(context: Context, database: Database, transaction: Transaction) {
    this.#context = context;
    this.#transaction = transaction;
    this.#store = new MetadataStore(database, "departures", context.link.id);
  }

  /**
   * Notes that a capture is about to publish batch `number`. If another has got that far, either may lose, and what the
   * loser saw leave may not be in the winner's batch. Returns, in that case, the first batch that is sure to be read later.
   */
  async noteCapture(number: number): Promise<number | undefined> {
    if (number > this.#lastCapture) {
      await this.#store.put(this.#transaction, [["captured", number]]);
      return undefined;
    }
    const unread = this.#lastCapture + 2;
    if (this.#lastDeparture >= number) await this.#keepUntil(unread);
    return unread;
  }

  /** Of rows that the branch has no grant for, only those inside the projection's filter get one. */
  async give(table: string, projection: Projection, keys: readonly Key[]): Promise<void> {
    await this.retain(table, projection, keys);
    await this.#transaction.markSeen(projection, this.#names(table)[0], keys);
  }

  /** The branch still has these rows, whatever it has been told. */
  async retain(table: string, projection: Projection, keys: readonly Key[]): Promise<void> {
    const [given, leaving] = this.#names(table);
    await this.#transaction.moveSeen(projection, leaving, given, keys);
  }

  /** Batch `number` tells the branch to drop these rows or, without keys, perhaps any. */
  async depart(table: string, projection: Projection, number: number, keys?: readonly Key[]): Promise<void> {
    const [given, leaving] = this.#names(table);
    if (await this.#transaction.moveSeen(projection, given, leaving, keys)) await this.#keepUntil(number);
  }

  /** The branch has applied batch `number`, and the hub has taken all that it had by then. */
  async release(tables: readonly string[], number: number): Promise<void> {
    // guard: unseen departures
    if (number < this.#lastDeparture) return;
    for (const table of tables) await this.#transaction.forgetSeen(this.#names(table)[1]);
  }

  async #keepUntil(number: number): Promise<void> {
    this.#lastDeparture = Math.max(this.#lastDeparture, number);
    await this.#store.put(this.#transaction, [["last", this.#lastDeparture]]);
  }

  #names(table: string): [given: string, leaving: string] {
    return grantNames(this.#context.link.id, table);
  }
}

/** The batch may never be published, and the hub's rows may have moved since it was read. Neither may cost a grant. */
export async function recordGrants(
  context: Context,
  tables: readonly SourceTable[],
  manifest: Manifest,
): Promise<void> {
  const granted = new Map(tables.filter((table) => hasGrants(table, tables)).map((table) => [table.id, table]));
  if (granted.size === 0) return;
  const { number } = manifest.batch;
  const database = await context.database(context.link.from.name);
  await database.write(async (transaction) => {
    const grants = await Grants.open(context, database, transaction);
    // guard: racing grants
    const afterRace = await grants.noteCapture(number);
    const record = async (table: SourceTable, { page, parts }: Section): Promise<void> => {
      const keys = { ...table.projection, columns: table.projection.key };
      const anywhere = { ...keys, where: undefined };
      const positions = keyPositions(table);
      // guard: grants of a page
      const sent = context.journal.read(parts.upserts);
      for await (const rows of sent)
        await grants.give(
          table.id,
          anywhere,
          rows.map((row) => pick(row, positions)),
        );
      for await (const gone of context.journal.read(parts.deletes)) {
        await grants.depart(table.id, keys, afterRace ?? number, gone);
        if (afterRace) await grants.retain(table.id, keys, await stillInSlice(transaction, keys, gone));
      }
      if (!page?.last) return;
      // This reads the slice as it is now. What has left it since the page was read goes with the next batch.
      await grants.depart(table.id, keys, afterRace ?? number + 1);
      for await (const some of scanInPages(transaction, keys)) await grants.give(table.id, anywhere, some);
    };
    for (const section of manifest.sections) {
      const table = granted.get(section.table);
      if (table && section.page?.purpose !== "verify") await record(table, section);
    }
  });
}

async function stillInSlice(transaction: Transaction, projection: Projection, keys: readonly Key[]): Promise<Key[]> {
  return (await collect(transaction.lookup(projection, keys))).map(([, key]) => key);
}
