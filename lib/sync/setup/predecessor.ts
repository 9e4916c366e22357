/** Carries a link's id maps and bases over when the link, or one of its databases, is renamed in the config. */
import { collect } from "../../model/chunks.ts";
import type { Database, Transaction } from "../../model/database.ts";
import type { Link } from "../../model/link.ts";
import { formatName } from "../../model/names.ts";
import { LEDGER, NOTES } from "../../model/own-tables.ts";
import type { Definition } from "../protocol/definition.ts";
import { digest } from "../protocol/digest.ts";
import { sourceIds, targetIds } from "../replica/id-map.ts";
import { Kept } from "../replica/kept.ts";
import { type Ledger, readLedger } from "../replica/ledger.ts";
import { MetadataStore } from "../replica/metadata.ts";
import { hasTable, ownProjection } from "../replica/own-tables.ts";
import { readerName, readersOf } from "../replica/readers.ts";
import type { LinkedTable } from "../schema/linked-table.ts";
import { installsInSource } from "../schema/source-table.ts";
import type { Context } from "../store/context.ts";
import { storedDefinitions } from "../store/definition.ts";
import { type Findings, pathOf } from "./findings.ts";
import { movedTables } from "./placements.ts";
import type { Site } from "./site.ts";

/** A link that the config no longer has, and that filled these tables from the same source. */
export interface Predecessor {
  readonly id: string;
  readonly ledger: Ledger;
  readonly tables: readonly string[];
  /** It has no other tables, so nothing of it is left. */
  readonly whole: boolean;
}

/** Digests of the links that were set up in a source and have left the config. */
export async function retiredAt({ links }: Context, { database, catalog }: Site): Promise<string[]> {
  if (!hasTable(catalog, NOTES)) return [];
  const known = await database.readCommitted((reader) => collect(storedDefinitions(database, "source").pages(reader)));
  return known.map(([name]) => name).filter((name) => !links.some(({ id }) => digest(id) === name));
}

export async function findPredecessor(
  { link, links }: Context,
  { database, catalog }: Site,
  definition: Definition,
  tables: readonly LinkedTable[],
): Promise<Predecessor | undefined> {
  const remembers = link.twoWay || tables.some(({ ownIds }) => ownIds);
  if (!remembers || !hasTable(catalog, LEDGER) || !hasTable(catalog, NOTES)) return undefined;
  const projection = ownProjection(database, LEDGER);
  const ids = (
    await database.readCommitted((reader) => collect(reader.scan({ ...projection, columns: projection.key })))
  ).map(([id]) => String(id));
  const found: Predecessor[] = [];
  for (const id of ids.filter((id) => !links.some((other) => other.id === id))) {
    const ledger = await database.readCommitted((reader) => readLedger(database, reader, id));
    const accepted = await database.readCommitted((reader) =>
      storedDefinitions(database, "target").one(reader, digest(id)),
    );
    if (!accepted || !hasSameSource(link, definition, tables, id, accepted)) continue;
    const moved = await movedTables(database, { id }, tables);
    const shared = tables.filter(
      (table) => !moved.includes(table) && accepted.tables.some(({ name }) => formatName(name) === table.id),
    );
    if (ledger?.applied && shared.length > 0)
      found.push({
        id,
        ledger,
        tables: shared.map((table) => table.id),
        whole: shared.length === accepted.tables.length,
      });
  }
  return found.sort((a, b) => (b.ledger.applied?.at ?? 0) - (a.ledger.applied?.at ?? 0))[0];
}

/** A source that keeps nothing of rowferry's cannot vouch for the link, which is then known by its place in the config. */
function hasSameSource(
  link: Link,
  { retired = [], options }: Definition,
  tables: readonly LinkedTable[],
  id: string,
  accepted: Definition,
): boolean {
  const [group, from, to] = id.split(":");
  if (from === link.from.name || retired.includes(digest(id))) return true;
  if (installsInSource(link, tables) || group !== link.group || to !== link.to.name) return false;
  return link.name === link.group || (link.from.id !== undefined && accepted.options === options);
}

export function checkSuccession(link: Link, { id, ledger }: Predecessor, adopt: boolean, findings: Findings): void {
  const [group, from, to] = id.split(":");
  const earlier = `${link.to.name} was filled by the link ${group} from ${from} to ${to}, which the config no longer has`;
  if (ledger.branch?.inFlight) {
    findings.problem(pathOf(link), {
      code: "edits-in-flight",
      cause: `${earlier}, and a batch of its edits awaits the hub's answer.`,
      remedy: "Put the old names back, run `rowferry sync`, and then rename.",
    });
  } else if (adopt)
    findings.notes.push(`${link.name}: ${earlier}. It takes over that link's rows, ids and unsent edits.`);
  else {
    findings.problem(pathOf(link), {
      code: "target-not-empty",
      cause: `${earlier}, so it already has rows that the link would own.`,
      remedy: "Run `rowferry setup --adopt` to carry on under the new names, with the same ids and any unsent edits.",
    });
  }
}

/** Moves what the predecessor knew of its tables' rows to the link, whose first load then acts as a reload. */
export async function inherit(
  database: Database,
  transaction: Transaction,
  linkId: string,
  from: Predecessor,
  ledger: Ledger,
): Promise<void> {
  const move = async <T>(metadataOf: (owner: string) => MetadataStore<T>): Promise<void> => {
    for await (const page of metadataOf(from.id).pages(transaction)) await metadataOf(linkId).put(transaction, page);
    await metadataOf(from.id).clear(transaction);
  };
  for (const table of from.tables) {
    await move((owner) => targetIds(database, owner, table));
    await move((owner) => sourceIds(database, owner, table));
    for (const kind of ["bases", "withheld", "key changes"] as const)
      await move((owner) => new MetadataStore(database, kind, owner, table));
    const issued = from.ledger.issued[table];
    if (issued) ledger.issued[table] = issued;
  }
  ledger.firstEpoch = 0;
  if (!from.whole) return;

  const [before, after] = [new Kept(database, from.id), new Kept(database, linkId)];
  for (const reason of ["parked", "held"] as const) {
    for await (const rows of before.pages(transaction, { reason }))
      await before.remove(
        transaction,
        rows.map(({ id }) => id),
      );
  }
  await after.inherit(transaction, from.id);
  ledger.conflicts += from.ledger.conflicts;
  ledger.suspended = from.ledger.suspended;
  await transaction.delete(ownProjection(database, LEDGER), [[from.id]]);
  await storedDefinitions(database, "target").remove(transaction, [digest(from.id)]);
  await readersOf(database).remove(transaction, [readerName(from.id, "up")]);
}
