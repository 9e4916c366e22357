/** How far a source has been read. Each capture method adds fields of its own to a position. */
import type { TableStatus } from "../../model/status.ts";
import type { Key } from "../../model/values.ts";
export interface Position {
  readonly method?: TableStatus["capture"];
  /** The table's columns and options; a change means that the rows which differ are sent again. */
  readonly shape?: string;
  /** So does a change to this digest of its columns' identities. Format 1 did not record it. */
  readonly identities?: string;
  /** How its changes are found; a change means that some may have been missed. */
  readonly incarnation?: string;
  /** The latest resync of this table alone that has been taken up. */
  readonly resync?: number;
  /** Set while the source lists every row that the target has been given: a digest of what that list was made under. */
  readonly listed?: string;
  readonly scan?: Scan;
  /** The batch that has the latest page of its load, and about how many rows that load has. */
  readonly copied?: { readonly batch: number; readonly expected?: number };
  /** Changes are being sent. Until then a scan will bring the rows as they are. */
  readonly following?: boolean;
  /** How its rows are applied, unless they are mirrored. The target's table then misses the source's deletes. */
  readonly apply?: "append" | "procedure";
}

/** Of Change Tracking or triggers, at a source or a branch. */
export interface TrackingPosition extends Position {
  readonly version?: number;
  /** The table had rows, so a TRUNCATE would matter. */
  readonly occupied?: boolean;
  /** `TrackingStats.alterations` at that version. Formats 1 and 2 did not record it. */
  readonly alterations?: number;
}

/** A `load` removes nothing, a `reload` ends by removing the rows that it did not meet, and `verify` only compares. */
export type ScanPurpose = "load" | "reload" | "verify";

/**
 * A walk over a table's present rows, a page in each batch. Where the target may have most of them, it begins with
 * rounds of hashes, and each answer narrows it to the ranges of keys that differ.
 */
export interface Scan {
  readonly id: string;
  readonly purpose: ScanPurpose;
  /** Part of a fresh start of the whole link. */
  readonly initial?: boolean;
  /** A person asked for it, or a column was replaced, so the target may have rows or values that the source lacks. */
  readonly asked?: boolean;
  readonly begun?: boolean;
  readonly after?: Key;
  readonly rows?: number;
  readonly expected?: number;
  /** While it sends hashes: the rows in each range, and the pages of this round so far. */
  readonly grain?: number;
  readonly pages?: number;
  /** The batch that ended the round, whose answer is awaited. */
  readonly awaits?: { readonly batch: number; readonly at: number };
  /** The answer that it keeps to, and which of that one's ranges it has reached. */
  readonly within?: { readonly batch: number; readonly digest: string };
  readonly range?: number;
}

export const isLoading = ({ scan }: Position): boolean => scan !== undefined && scan.purpose !== "verify";
