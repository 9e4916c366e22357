/** Takes one link's records out of a database that other links go on using. */
import { collect } from "../../model/chunks.ts";
import { BUSY, type Database, type Transaction } from "../../model/database.ts";
import { Transient } from "../../model/errors.ts";
import { formatName } from "../../model/names.ts";
import { LEDGER, NOTES, SEEN } from "../../model/own-tables.ts";
import type { ForeignKey } from "../../model/schema.ts";
import type { Key } from "../../model/values.ts";
import { digest } from "../protocol/digest.ts";
import { ledgerName } from "../replica/ledger.ts";
import { hasTable, ownProjection } from "../replica/own-tables.ts";
import { readSuspensions, writeSuspensions } from "../replica/suspensions.ts";
import { grantNames } from "../twoway/grants.ts";
import { type InstalledLink, nameOf } from "./installed-links.ts";

/** `suspended` are the foreign keys that its unfinished load has switched off. Its kept rows and history stay. */
export async function forgetLink(
  database: Database,
  link: InstalledLink,
  suspended: readonly ForeignKey[],
): Promise<void> {
  const hasSeen = hasTable(await database.describe(), SEEN);
  const done = await database.write(
    async (transaction) => {
      await releaseKeys(database, transaction, link, suspended);
      for (const [name, { scans }] of link.ledgers) {
        for (const { id } of Object.values(scans)) await transaction.forgetSeen(id);
        await transaction.delete(ownProjection(database, LEDGER), [[name]]);
      }
      for (const { name } of hasSeen ? (link.reads?.tables ?? []) : [])
        for (const scan of grantNames(link.id ?? "", formatName(name))) await transaction.forgetSeen(scan);
      await removeNotes(database, transaction, link);
    },
    { lock: link.id, unchecked: suspended.length > 0 },
  );
  if (done === BUSY)
    throw new Transient({
      code: "link-busy",
      cause: `${nameOf(link)} is applying a batch.`,
      remedy: "Run `rowferry uninstall` again, after `rowferry pause` if need be.",
    });
}

/** A key stays off while another link's load needs it so. */
async function releaseKeys(
  database: Database,
  transaction: Transaction,
  { id }: InstalledLink,
  keys: readonly ForeignKey[],
): Promise<void> {
  const found = await readSuspensions({ database, transaction }, keys, true);
  const left = keys.map((key, i) => ({
    key,
    ...found[i],
    holders: found[i]?.holders.filter((other) => other !== id) ?? [],
    shared: true,
    waiting: false,
  }));
  await writeSuspensions({ database, transaction }, left);
  await transaction.resume(
    left.filter(({ holders }) => holders.length === 0).map(({ key }) => ({ ...key, untrusted: true })),
  );
}

/** A link owns the collections whose names end in its digest, and the entries under its digest in those that links share. */
async function removeNotes(
  database: Database,
  transaction: Transaction,
  { id, hash, reads, writes }: InstalledLink,
): Promise<void> {
  const owners = id === undefined ? [] : [id, ledgerName(id, "up")];
  const tables = [reads, writes].flatMap((definition) => definition?.tables.map(({ name }) => formatName(name)) ?? []);
  const entries = [...new Set([hash, ...owners.map((owner) => digest(owner))])];
  const suffixes = new Set([...entries, ...owners.flatMap((owner) => tables.map((table) => digest(owner, table)))]);

  const notes = ownProjection(database, NOTES);
  const collections = { ...notes, columns: notes.key.slice(0, 1), key: notes.key.slice(0, 1) };
  const next = async (after?: Key): Promise<Key | undefined> =>
    (await collect(transaction.scan(collections, { after, limit: 1 })))[0];
  for (let collection = await next(); collection; collection = await next(collection)) {
    const name = String(collection[0]);
    const suffix = name.split(" ").at(-1) ?? "";
    if (suffixes.has(suffix)) await transaction.delete(collections, [collection]);
    else if (suffix.length !== hash.length)
      await transaction.delete(
        notes,
        entries.map((entry) => [name, entry]),
      );
  }
}
