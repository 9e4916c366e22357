/** Lists the links that read a database's trigger log. */
import type { Database } from "../../model/database.ts";
import type { Direction } from "../../model/storage.ts";
import { digest } from "../protocol/digest.ts";
import { ledgerName } from "./ledger.ts";
import { MetadataStore } from "./metadata.ts";

/** Every link that tracks a database's tables, with the version of the trigger log that it has read; null if none. */
export const readersOf = (database: Database): MetadataStore<number | null> => new MetadataStore(database, "readers");

export const readerName = (linkId: string, direction: Direction): string => digest(ledgerName(linkId, direction));
