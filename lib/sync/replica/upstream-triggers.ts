/** Remembers the triggers that ran before rows reached a database. */
import type { Database } from "../../model/database.ts";
import type { TriggerEffect } from "../protocol/batch.ts";
import { MetadataStore } from "./metadata.ts";

/**
 * For each link into a database, the triggers that ran for its rows before they got there, in that database's names.
 * Links out of it pass them on, so that a trigger at both ends of a chain, or at two branches, still runs once.
 */
export const upstreamTriggers = (database: Database): MetadataStore<readonly TriggerEffect[]> =>
  new MetadataStore(database, "upstream triggers");
