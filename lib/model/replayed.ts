/** The rows for which a transaction runs one of a trigger's assignments. */
import type { Replay } from "./derivation.ts";
import type { Column } from "./schema.ts";
import type { Row } from "./values.ts";

/** An insert has no row before it, and a delete none after. */
export type RowChange = readonly [before: Row | undefined, after: Row | undefined];

export interface Replayed {
  readonly replay: Replay;
  readonly undo?: boolean;
  /** What the rows of `changes` hold. The table need not have those rows. */
  readonly columns: readonly Column[];
  /** The computed columns that the statement reads beside them. */
  readonly computed: readonly Column[];
  readonly changes: readonly RowChange[];
}
