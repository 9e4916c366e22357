/** Every kind of note that rowferry keeps in a user's database: whose it is, how it ends, and what becomes of it. */
import { digest } from "../protocol/digest.ts";

/** What ends a note while its link and its table stay as they are. */
type Lifetime =
  /** The transaction that wrote it removes it again. */
  | "transaction"
  /** The next batch, or the acknowledgement of this one, replaces it. */
  | "batch"
  /** The end of a load or a verification. */
  | "scan"
  /** The row that it describes is gone, and both sides know. */
  | "row"
  /** Its row is gone, and housekeeping finds that no site can need it. `PRUNERS` must say how. */
  | "pruning"
  /** Housekeeping prunes it once it is old. */
  | "age"
  /** Nothing: it is rewritten in place, and lasts as long as its owner. */
  | "owner";

interface Declared {
  /** Notes are JSON in `rowferry.notes`, unless they are only keys, which are digests in `rowferry.seen`. */
  readonly onlyKeys?: true;
  readonly lifetime: Lifetime;
}

/** A collection that a database's links share. `uninstall` of the last link drops it with rowferry's tables. */
interface OfDatabase extends Declared {
  readonly scope: "database";
}

/** Whatever its fate here, a link's note ends when the link is uninstalled. */
interface OfLink extends Declared {
  /** `link`: a collection for each link. `link entry`: one collection, with an entry under each link's digest. */
  readonly scope: "link" | "link entry";
  /**
   * When the link gets another name in the config. A note that ends is made again under the new name. A source keeps the
   * old one until the old name is uninstalled, since another config may still run that link.
   */
  readonly linkRenamed: "moves" | "ends";
}

/** A collection for each table of each link. */
interface OfTable extends Declared {
  readonly scope: "table";
  /** As for a link's. A hub learns of the rename once the new link runs, so its keys are added to those of kind `into`. */
  readonly linkRenamed: OfLink["linkRenamed"] | { readonly into: string };
  /**
   * When the table leaves the link. Nothing records what is done to it from then on, so a note stays only if it is
   * true whatever is done. It then ends with the link, or when the table returns empty.
   */
  readonly tableLeaves: "ends" | "stays";
  readonly tableRenamed: "moves" | "ends";
}

export type Collection = OfDatabase | OfLink | OfTable;

const ofDatabase = <L extends Lifetime>(lifetime: L) => ({ scope: "database", lifetime }) as const;

/** A note about the table's rows, which holds under any name, but only while the table is in the link. */
const ofRows = <L extends Lifetime>(lifetime: L) =>
  ({ scope: "table", lifetime, tableLeaves: "ends", tableRenamed: "moves", linkRenamed: "moves" }) as const;

/** A note about work in progress, which starts again after any such change. */
const ofWork = <L extends Lifetime>(lifetime: L) =>
  ({ scope: "table", lifetime, tableLeaves: "ends", tableRenamed: "ends", linkRenamed: "ends" }) as const;

export const COLLECTIONS = {
  // What `setup` has made or switched on, so that only those things are ever changed or taken away.
  installed: ofDatabase("owner"),
  "made tables": ofDatabase("owner"),
  "made keys": ofDatabase("owner"),
  "keys between links": ofDatabase("owner"),
  "suspended keys": ofDatabase("scan"),

  "source definition": { scope: "link entry", lifetime: "owner", linkRenamed: "ends" },
  "target definition": { scope: "link entry", lifetime: "owner", linkRenamed: "ends" },
  readers: { scope: "link entry", lifetime: "owner", linkRenamed: "ends" },
  receipts: { scope: "link entry", lifetime: "owner", linkRenamed: "ends" },
  storage: { scope: "link entry", lifetime: "owner", linkRenamed: "ends" },
  "upstream triggers": { scope: "link entry", lifetime: "owner", linkRenamed: "ends" },
  placements: { scope: "link", lifetime: "owner", linkRenamed: "ends" },

  // At a source.
  marks: { scope: "link", lifetime: "age", linkRenamed: "ends" },

  // At a target. An id means one row for good, so its map serves a table that returns.
  ids: { ...ofRows("pruning"), tableLeaves: "stays" },
  "source ids": { ...ofRows("pruning"), tableLeaves: "stays" },
  calls: ofRows("row"),
  stash: ofRows("scan"),
  "range answers": ofWork("scan"),
  "known differences": ofRows("row"),
  differences: { scope: "link", lifetime: "scan", linkRenamed: "ends" },

  // At a branch.
  bases: ofRows("row"),
  "base layouts": ofRows("owner"),
  withheld: ofRows("batch"),
  resting: ofRows("row"),
  survivors: ofRows("batch"),
  "key changes": ofRows("batch"),
  outbox: { scope: "link", lifetime: "batch", linkRenamed: "ends" },
  renumbered: { scope: "link", lifetime: "transaction", linkRenamed: "ends" },

  // At a hub.
  answered: { scope: "link", lifetime: "batch", linkRenamed: "ends" },
  omitted: { scope: "link", lifetime: "batch", linkRenamed: "ends" },
  origins: { scope: "link", lifetime: "age", linkRenamed: "ends" },
  counting: { scope: "link", lifetime: "owner", linkRenamed: "ends" },
  departures: { scope: "link", lifetime: "owner", linkRenamed: "ends" },
  // A renamed link reloads its branch, which may first send edits of any row that it had.
  given: { ...ofRows("row"), onlyKeys: true, linkRenamed: { into: "leaving" } },
  leaving: { ...ofRows("batch"), onlyKeys: true, linkRenamed: { into: "leaving" } },

  // At both. `tallies` is the stored name of the rows' contributions to additive columns. A contribution names a link's
  // batches by their numbers, which start again when the link is renamed.
  tallies: { ...ofRows("pruning"), linkRenamed: "ends" },
  scratch: ofWork("transaction"),
} as const satisfies Record<string, Collection>;

export type Kind = keyof typeof COLLECTIONS;

export type KindLasting<L extends Lifetime> = {
  [K in Kind]: (typeof COLLECTIONS)[K]["lifetime"] extends L ? K : never;
}[Kind];

/** Whose collection of that kind it is. At a hub, the link may be given as the name of its `up` ledger. */
export type Owners<K extends Kind> = {
  database: [];
  "link entry": [];
  link: [link: string];
  table: [link: string, table: string];
}[(typeof COLLECTIONS)[K]["scope"]];

/** A kind, then its owners. */
export type Address = { [K in Kind]: [kind: K, ...owners: Owners<K>] }[Kind];

/** The name that a collection is stored under. */
export function storedName(...[kind, ...owners]: Address): string {
  if ((COLLECTIONS[kind] as Collection).onlyKeys) return digest(kind, ...owners);
  return owners.length > 0 ? `${kind} ${digest(...owners)}` : kind;
}
