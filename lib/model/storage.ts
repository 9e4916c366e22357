// The port to storage: blobs for the journal, entities for a link's state, and a queue.

/** `main` runs from a link's `from` to its `to`. A two-way link also has `up`, from the branch to the hub. */
export type Direction = "main" | "up";

/** One direction's blobs. Every method throws `Transient` when storage is out of reach. */
export interface Blobs {
  /** Writes only if the name is free, and says whether it was. Of any number of racers, exactly one wins. */
  create(name: string, text: string): Promise<boolean>;
  /** A Buffer holds the text in UTF-8. */
  put(name: string, text: string | Buffer): Promise<void>;
  /** Undefined when the blob, or its whole container, is missing. */
  read(name: string): Promise<string | undefined>;
  /** In order of name. */
  list(prefix: string): AsyncIterable<{ readonly name: string; readonly writtenAt: number }>;
  /** A missing blob is no error. */
  remove(name: string): Promise<void>;
}

export interface Entity {
  readonly json: string;
  readonly etag: string;
  /** When it was written and read, by storage's own clock and to within a second. */
  readonly times?: { readonly written: number; readonly read: number };
}

/** Without `etag` the entity must not exist yet; without `json` it is deleted. */
export interface Swap {
  readonly key: string;
  readonly json?: string;
  readonly etag?: string;
}

/** One link's Table Storage entities. A key is any text; a value is up to 400,000 characters. */
export interface Entities {
  /**
   * Not a snapshot: each entity is current as of its own moment. Empty when the table is missing. Keys whose first word
   * is `except`, of lower-case letters, are left out.
   */
  read(except?: string): Promise<Map<string, Entity>>;
  put(key: string, json: string): Promise<void>;
  /** False when some condition failed. Not atomic: the other changes may or may not have been made. */
  swap(changes: readonly Swap[]): Promise<boolean>;
}

/** A hint that there is work. Nothing depends on one arriving, arriving once, or arriving in order. */
export interface Message {
  readonly format: 1;
  readonly task: "apply" | "capture";
  /** The link's id. */
  readonly link: string;
  /** The direction, under the name that queued messages carry. */
  readonly lane: Direction;
  readonly batch: number;
  /** The same through retries and replay, so that a refused batch has one message and makes one poison entry. */
  readonly id: string;
}

/** Which storage it is, as a link's databases record it. */
export interface StorageIdentity {
  /** Its place, in words for a person. It holds no secret. */
  readonly name: string;
  /** For embedded storage: an id that its copies share, and where its file lies. */
  readonly folder?: { readonly id: string; readonly host: string; readonly path: string; readonly file: string };
}

export interface Storage {
  blobs(linkId: string, direction: Direction): Blobs;
  entities(linkId: string): Entities;
  /** Enqueues for an agent or, without one, for the function app. */
  send(agent: string | undefined, message: Message): Promise<void>;
  /** Removes all that is stored for a link. */
  erase(linkId: string): Promise<void>;
  /** Storage that has no place, such as one in memory, is never recorded or refused. */
  identify?(linkId: string): Promise<StorageIdentity>;
  /** Whether this storage, with its `present` identity, is the `earlier` one moved, and not a copy or another. */
  wasAt?(earlier: StorageIdentity, present: StorageIdentity): boolean;
}

/** A message that is hidden from other receivers until its lease ends. */
export interface Lease {
  /** Undefined when the text is not a message. */
  readonly message: Message | undefined;
  /** How many times it has been received, this time included. */
  readonly deliveries: number;
  /** Restarts the lease; 0 releases the message. Calls on one lease must not overlap. */
  hideFor(seconds: number): Promise<void>;
  remove(): Promise<void>;
}

export interface Queue {
  send(message: Message, delaySeconds?: number): Promise<void>;
  /** Up to `count` messages, which is 32 at most. A missing queue is empty. */
  receive(count: number, leaseSeconds: number): Promise<Lease[]>;
  /** Hidden messages count too. */
  depth(): Promise<number>;
}

/** `sent` follows each `Storage.send`, so that a receiver in this process need not poll. */
export type StorageEvents = { sent: [agent: string | undefined] };

/** Storage as the app sees it. The sync only sends messages, while the app also receives, poisons and replays them. */
export interface QueuedStorage extends Storage {
  queue(agent: string | undefined): Queue;
  poisonQueue(agent: string | undefined): Queue;
  on(event: "sent", listener: (...sent: StorageEvents["sent"]) => void): unknown;
  off(event: "sent", listener: (...sent: StorageEvents["sent"]) => void): unknown;
  emit(event: "sent", ...sent: StorageEvents["sent"]): unknown;
  /** Where an agent has a key, tells the hub when it ends. */
  recordKey?(linkId: string): Promise<void>;
  /** At the hub, records whether storage still accepts that agent's key. */
  checkKey?(linkId: string, agent: string): Promise<void>;
  close?(): void;
}
