// What a link reports: its status, verifications, history and events. Users read these as JSON.
import type { Problem } from "./errors.ts";

export type LinkState = "ok" | "loading" | "waiting" | "blocked" | "paused";

/** Times are ISO 8601, in UTC. A blocked or waiting link has the fields of its `Problem`. */
export interface LinkStatus extends Partial<Problem> {
  readonly name: string;
  readonly state: LinkState;
  readonly from: string;
  readonly to: string;
  readonly twoWay: boolean;
  /** The fault names a row, whose `key` this caller may not be allowed to see. */
  readonly keyWithheld?: true;
  /** The link is paused, and will still be blocked when it is resumed. */
  readonly blocked?: true;
  /** The target has refused a batch, which `replay` sends again. */
  readonly replayable?: true;
  /** The source is read only on request, so `lagSeconds` leaves out whatever has changed since `capturedAt`. */
  readonly manual?: true;
  /** A `"manual"` link whose first load nobody has asked for. Its state is `loading`. */
  readonly notStarted?: true;
  /** The latest sync request has not been served on every side. */
  readonly syncing?: true;
  /** A verification has been requested, and it or its repair has not ended. */
  readonly verifying?: "compare" | "repair";
  /** When the target last tried the batch that it refuses. */
  readonly triedAt?: string;
  /** The numbers of the last batch in the journal and of the last in the target. */
  readonly captured: number;
  readonly applied: number;
  /** How long the oldest batch or a branch's backlog has waited, or how overdue the next finished capture is. */
  readonly lagSeconds: number;
  readonly capturedAt?: string;
  readonly appliedAt?: string;
  readonly parked: number;
  /** Rows that the hub refuses, which stay at the branch. */
  readonly held: number;
  /** How many of the batches only tried held and parked rows again, in vain. */
  readonly retries?: number;
  readonly conflicts: number;
  /** What waits for a person while rows still flow. */
  readonly attention: readonly Attention[];
  /** Worth knowing, but no fault: a weaker guarantee, and each change that the `setup` attention sums up. */
  readonly notes: readonly string[];
  readonly tables: readonly TableStatus[];
  /** The latest batches applied, oldest first. */
  readonly recent: readonly Sample[];
  /** The last verification. */
  readonly verified?: {
    readonly at: string;
    readonly found: number;
    /** The rows that are known to differ now. */
    readonly differences: number;
    /** Some table was compared, and nothing is known to differ, to be refused, or to be left out of the link. */
    readonly equal: boolean;
  };
}

/** A lag of nothing is no measurement where nobody has looked at the source. */
export const isLagKnown = ({ lagSeconds, manual, captured }: LinkStatus): boolean =>
  lagSeconds > 0 || (!manual && captured > 0);

/** A blocked link's repair takes a sync to send the digests, one to compare them, and one to apply the rows. */
export const ROUNDS_TO_UNBLOCK = 3;

export interface Attention {
  readonly kind:
    | "held"
    | "parked"
    | "conflicts"
    | "differences"
    | "setup"
    | "schema"
    | "counters"
    | "leftovers"
    | "silent"
    | "key"
    | "storage";
  readonly count?: number;
  readonly cause: string;
  readonly remedy: string;
}

/** A note about a change of schema is stored as one text, which ends with its remedy. */
export const withoutRemedy = (note: string): string => note.replace(/ Run `rowferry setup`[^`]*$/, "");

/** The notes that the link's `attention` does not repeat. */
export const otherNotes = ({ notes, attention }: LinkStatus): string[] =>
  notes.filter((note) => !attention.some(({ cause }) => cause.includes(withoutRemedy(note))));

export interface TableStatus {
  readonly name: string;
  /** As the target has it: a table that the source has read is `queued` until its rows begin to arrive. */
  readonly state: "ok" | "queued" | "loading" | "verifying" | "blocked";
  /** Absent where its rows are mirrored. */
  readonly apply?: "append" | "procedure";
  readonly capture: "changeTracking" | "trigger" | "compare" | "watermark" | "log";
  /** Rows that the running scan has read, those that have reached the target, and about how many there are. */
  readonly rowsRead?: number;
  readonly rowsArrived?: number;
  readonly rowsExpected?: number;
  /** Those rows are only being compared by their hashes. The ones that differ follow, and are counted afresh. */
  readonly comparing?: true;
  /** About how much of the scan is done, from 0 to 1. Absent where its size is not known. */
  readonly progress?: number;
}

export interface Sample {
  readonly at: string;
  readonly rows: number;
  readonly lagSeconds: number;
}

export interface Verification {
  readonly link: string;
  readonly equal: boolean;
  /** Whether the differences below have since been rewritten. */
  readonly repaired: boolean;
  /** Only tables that differ. `count` is exact; `keys` stops at the limit on listed differences. */
  readonly tables: readonly { table: string; count: number; keys: readonly Difference[] }[];
  /** Tables applied by a procedure, which rowferry cannot read back. */
  readonly skipped: readonly string[];
}

export interface Difference {
  readonly key: string;
  readonly kind: "missing" | "changed" | "extra";
}

export interface HistoryEntry {
  readonly at: string;
  readonly table: string;
  readonly key: string;
  readonly kind: "insert" | "update" | "delete" | "conflict" | "parked" | "held" | "removed" | "restored" | "dismissed";
  readonly column?: string;
  readonly old?: string | null;
  readonly new?: string | null;
  readonly user?: string;
  /** The row that was set aside, by column. */
  readonly row?: Readonly<Record<string, string | null>>;
  readonly detail?: string;
}

/** What a link tells logs, progress lines and telemetry. `link` is its name. */
export type LinkEvent = { readonly link: string } & (
  | { readonly type: "captured"; readonly batch: number; readonly rows: number; readonly loading: boolean }
  | {
      readonly type: "applied";
      readonly batch: number;
      /** Those that the batch carried, and the target's rows that were inserted, updated or deleted. */
      readonly rows: number;
      readonly changed: number;
      readonly lagSeconds: number;
    }
  | { readonly type: "reloading"; readonly table?: string; readonly reason: string }
  | { readonly type: "waiting" | "blocked"; readonly problem: Problem }
);
