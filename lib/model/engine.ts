/** What a kind of database can do. It is known without a connection, since an agent may serve the other side. */

export interface Engine {
  /** Stored in each link's definition, so it never changes. */
  readonly name: string;
  /** For messages. */
  readonly title: string;
  /** A database is a local file, and not on a server. */
  readonly file: boolean;
  /** Where a table lies when its name has no schema. Absent where there are no schemas. */
  readonly defaultSchema?: string;
  readonly changeTracking: boolean;
  readonly procedures: boolean;
  readonly rowversions: boolean;
  /** A column holds only values of its type, rounded to its scale. */
  readonly enforcesTypes: boolean;
  /** `'a'` and `'a '` are the same key. */
  readonly ignoresTrailingSpaces: boolean;
  /** The letters that a column with `ignoresCase` folds. */
  readonly caseFolding: "unicode" | "ascii";
  /** Unlimited text and bytes, XML and spatial values can be keys. */
  readonly indexesLargeValues: boolean;
  /** An identity is declared, with a seed and a step. Otherwise any key of one integer is one. */
  readonly declaresIdentities: boolean;
  /** An UPDATE may change an identity column. */
  readonly updatesIdentities: boolean;
  /** Cascades may loop, or reach one table by two paths. */
  readonly cyclicCascades: boolean;
  /** It has a TRUNCATE, which fires no trigger. */
  readonly truncates: boolean;
  /** Suspending a foreign key locks its tables, and resuming it scans them. */
  readonly costlySuspension: boolean;
}
