/** Finds a link's current definition, on either side. */
import type { Database, Reader } from "../../model/database.ts";
import { Refused } from "../../model/errors.ts";
import { LEDGER, NOTES } from "../../model/own-tables.ts";
import type { Definition } from "../protocol/definition.ts";
import { checkOptions, LOST_REVISION, NOT_SET_UP } from "../protocol/definition.ts";
import { digest } from "../protocol/digest.ts";
import type { State } from "../protocol/state.ts";
import { makeRoomForGrants } from "../replica/grants.ts";
import type { Ledger } from "../replica/ledger.ts";
import { readLedger } from "../replica/ledger.ts";
import { hasTable } from "../replica/own-tables.ts";
import { hasGrants } from "../schema/granted.ts";
import type { Resolved } from "../schema/linked-table.ts";
import { linkTables } from "../schema/linked-table.ts";
import type { Context } from "./context.ts";
import { publishDefinition, readDefinition, readRevision, storedDefinitions } from "./definition.ts";

/** The link's tables, for the side that reads them. */
export async function resolveSource(context: Context, state: State): Promise<Resolved> {
  const revision = state.get("definition")?.revision;
  const known = context.cache.source;
  if (known && known.definition.revision === revision) return known;

  let definition = await readDefinition(context.blobs);
  if (!definition || definition.revision !== revision) {
    // Storage has been lost or set back, or `setup` used another account.
    // Or another process is half way through publishing a revision.
    const announced = revision === undefined ? undefined : await readRevision(context.blobs, revision);
    const remembered = revision === LOST_REVISION ? known?.definition : undefined;
    const copies = [definition, announced, remembered, await definitionInSource(context)].filter(
      (copy) => copy !== undefined,
    );
    definition = copies.sort((a, b) => b.revision - a.revision)[0];
    if (!definition) throw new Refused(NOT_SET_UP);
    await publishDefinition(context.blobs, context.store, definition);
  }
  checkOptions(context.link, definition);
  const tables = linkTables(context.link, definition.tables);
  if (tables.some((table) => hasGrants(context.link, table)))
    await makeRoomForGrants(await context.database(context.link.from.name));
  context.cache.source = { definition, tables };
  return context.cache.source;
}

export async function definitionInSource({ link, database: open }: Context): Promise<Definition | undefined> {
  const database = await open(link.from.name);
  return database.readCommitted(async (reader) => {
    const installed = hasTable(await reader.catalog([]), NOTES);
    return installed ? storedDefinitions(database, "source").one(reader, digest(link.id)) : undefined;
  });
}

/** The ledger, and the tables that `setup` accepted at this target. Whatever a manifest says, only those are written. */
export async function resolveTarget(context: Context, database: Database, reader: Reader): Promise<[Ledger, Resolved]> {
  const { link } = context;
  const ledger = hasTable(await reader.catalog([]), LEDGER) ? await readLedger(database, reader, link.id) : undefined;
  const known = context.cache.target?.definition;
  if (ledger && (known?.revision !== ledger.revision || known.unfollowed || ledger.unfollowed)) {
    const definition = await storedDefinitions(database, "target").one(reader, digest(link.id));
    if (definition) checkOptions(link, definition);
    context.cache.target = definition && { definition, tables: linkTables(link, definition.tables) };
  }
  if (!ledger || !context.cache.target)
    throw new Refused({ ...NOT_SET_UP, cause: "The link has not been set up at the target." });
  return [ledger, context.cache.target];
}
