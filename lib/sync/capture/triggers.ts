/** Tells a receiver which of the application's triggers have already run. */

import { collect } from "../../model/chunks.ts";
import type { Database, Reader } from "../../model/database.ts";
import { formatName } from "../../model/names.ts";
import { LEDGER } from "../../model/own-tables.ts";
import type { Table } from "../../model/schema.ts";
import type { TriggerEffect } from "../protocol/batch.ts";
import { digest } from "../protocol/digest.ts";
import type { Entry } from "../replica/metadata.ts";
import { hasTable } from "../replica/own-tables.ts";
import { upstreamTriggers } from "../replica/upstream-triggers.ts";
import { effectsOf, type Naming, withinLink } from "../schema/triggers.ts";

/** For each link into the database, the triggers that ran before its rows got there. */
export async function readUpstream(database: Database, reader: Reader): Promise<Entry<readonly TriggerEffect[]>[]> {
  return hasTable(await reader.catalog([]), LEDGER) ? collect(upstreamTriggers(database).pages(reader)) : [];
}

/**
 * The triggers that have run for these tables' rows, here or before the rows got here. Those of the receiver itself are
 * left out: `opposite` names the ledger under which its rows arrive here.
 */
export async function triggersThatRan(
  database: Database,
  reader: Reader,
  tables: readonly Table[],
  naming: Naming,
  opposite: string,
): Promise<TriggerEffect[]> {
  const entries = tables.length > 0 ? await readUpstream(database, reader) : [];
  const upstream = entries.flatMap(([id, effects]) => (id === digest(opposite) ? [] : effects));
  const names = new Set(tables.map(({ name }) => formatName(name)));
  const all = [...tables.flatMap(effectsOf), ...upstream.filter(({ table }) => names.has(table))];
  return [...new Map(withinLink(all, naming).map((effect) => [JSON.stringify(effect), effect])).values()];
}
