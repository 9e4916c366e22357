const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const MB = 1024 * 1024;

/** Every size and period that the protocol depends on. Tests shrink them to reach the edges with little data. */
export const LIMITS = {
  /** A part closes at this size, or at `partRows`. */
  partBytes: MB,
  partRows: 10_000,
  /** A batch of a load closes at this size, or at `pageRows`. The target is idle until the first is whole. */
  pageBytes: 8 * MB,
  pageRows: 100_000,
  /** A backlog in a user's log is cut into batches at this size, or at `pageRows`. */
  backlogBytes: 32 * MB,
  /** Two-way work commits in pieces of about this many rows or bytes, since the application writes to both sides. */
  pieceRows: 2_500,
  pieceBytes: 8 * MB,
  /** A branch tries this many of its held and parked rows again with one batch. A refused row costs more than others. */
  retriedRows: 500,
  /** Pieces are planned in memory, so more changed rows than this are taken in one transaction. */
  backlogKeys: 250_000,
  /** A batch is fetched before its transaction begins. This much of it stays in memory, and the rest in a file. */
  fetchedBytes: 8 * MB,
  /** A table with more changes than this is reloaded page by page, since one transaction might never finish. */
  backlogRows: 2_000_000,
  /** The batches behind a refused one are tried together with it up to this many rows. */
  coalescedRows: 2_000_000,
  /** A comparison hashes ranges of this many rows. A smaller table is not worth the exchange, and is sent at once. */
  rangeRows: 256,
  /** A table that differs in more places than this is not narrowed down any further. */
  doubtedRanges: 2_000,
  /** `verify` names this many keys of a table; a table with more is repaired by a reload. */
  listedDifferences: 10_000,
  /** More refused rows than this in one batch are a fault of the table, and block the link even where rows are parked. */
  parkedPerBatch: 10_000,

  /** Small batches that wait for their target are also stored in bundles of up to this many, which take one read each. */
  bundledBatches: 100,
  /** A bundle grows by this many batches at a time. */
  bundleStep: 10,

  /** `history` looks for a row in this many of the latest batches, and reads this many of their parts. */
  searchedBatches: 1_000,
  searchedParts: 64,
  /** How long `history` waits for another process to answer, and how long a question that it left behind lasts. */
  inquiryWaitMs: 10_000,
  inquiryLifeMs: MINUTE,

  rowBytes: 128 * MB,
  tables: 2_000,
  columns: 1_024,
  keyColumns: 16,

  /** In a link of more tables than this, their watermarks share entities. */
  separateWatermarks: 16,
  /** For every so many tables, an idle link makes one more probe between two captures, for at most `probingMs`. */
  tablesPerProbe: 25,
  probingMs: MINUTE,

  /** How long a batch waits before it is announced again. */
  announceAgainMs: MINUTE / 2,
  /** The least pause between the pages of a scheduled verification. */
  verifyPauseMs: 10_000,
  /** If the target has not answered a round of hashes after this long, a requested sync sends the rows instead. */
  answerMs: MINUTE,
  /** How often an idle target is looked at, and old data pruned. */
  housekeepingMs: 15 * MINUTE,
  journalRetentionMs: 7 * DAY,
  changeRetentionMs: 14 * DAY,
  keptRetentionMs: 90 * DAY,
  /** How long a missing id in a user's log may still turn out to be a late commit. */
  lateCommitMs: DAY,
};

export type Limits = Readonly<typeof LIMITS>;
