/** A link's state in Table Storage: watermarks, requests, and each side's report. */

import type { Resolution } from "../../model/conflicts.ts";
import type { Problem } from "../../model/errors.ts";
import type { Sample } from "../../model/status.ts";
import type { Direction, Entity, Swap } from "../../model/storage.ts";
import type { Batch, UpBatch } from "./batch.ts";
import { elapsed, SKEW_MS } from "./clock.ts";
import type { Unfollowed } from "./definition.ts";
import { deserialise, serialise } from "./format.ts";
import type { OldValuesReport } from "./old-values.ts";
import { formerReadAt, withFaultCode } from "./older-formats.ts";
import type { Pass } from "./position.ts";
import { type StoredWatermark, type Watermark, type WatermarkKey, watermarksIn } from "./watermarks.ts";

export interface Fault {
  readonly state: "waiting" | "blocked";
  readonly problem: Problem;
  /** The latest sync request when the fault was last met. */
  readonly ticket: number;
}

/** What the reading side of a direction says of itself. */
export interface SourceReport {
  /** When this report was written. */
  readonly at?: number;
  readonly startedAt?: number;
  /** The start of the last capture that finished. Until one has finished, the start of the first. */
  readonly readAt?: number;
  /** When a branch found the edits that it is still sending in pieces. */
  readonly backlogAt?: number;

  /** A digest of the requests at `startedAt`, so that a new one is tried at once even if the link is blocked. */
  readonly tried?: string;
  /** The last batch that the `receipt` procedure has heard of. */
  readonly receipted?: number;
  /** When a running load last moved to its next batch. While that is recent, the timer starts no capture. */
  readonly continuedAt?: number;
  readonly tidiedAt?: number;
  /** The sync request that has been served, and the batch that completed it. */
  readonly synced?: { readonly ticket: number; readonly batch: number };
  /** From a branch: the hub has taken every edit that was made before the branch applied this batch of the hub's. */
  readonly sentThrough?: number;
  readonly fault?: Fault;
  /** The source was found restored while the link stood at this batch and this resync request. */
  readonly restored?: { readonly batch?: string; readonly resync: number };
  /** The changes of schema that wait for `setup`, and the revision of the definition that lacked them. */
  readonly notes?: readonly string[];
  readonly revision?: number;
}

export const lastCapture = (report: SourceReport): number | undefined => report.readAt ?? formerReadAt(report);

/** A ledger's batch, as far as the other side needs it. */
export interface Applied
  extends Partial<Pick<Batch, "loading" | "served">>,
    Pick<Batch, "number" | "id" | "capturedAt"> {
  readonly at: number;
  readonly mark?: string;
  /** No batch from this number on was skipped. */
  readonly since?: number;
}

export interface Verified {
  readonly ticket: number;
  readonly at: number;
  readonly differences: number;
}

/** How far a scan's latest pass has got at the target. It is a tuple, since an entity may hold hundreds. */
export type ScanReport = readonly [table: string, rows: number, expected?: number, pass?: Pass];

/** What the writing side of a direction says of itself. It may lag behind the ledger, which is the truth. */
export interface TargetReport {
  readonly applied?: Applied;
  readonly lookedAt?: number;
  readonly tidiedAt?: number;
  /** The latest sync request before the ledger was last read. */
  readonly ticket?: number;
  readonly fault?: Fault & {
    /** The batch that was refused, the one message that may be poisoned for it, and whether an alert has had its try. */
    readonly batch?: number;
    readonly message?: string;
    readonly alerted?: boolean;
    /** When the fault was first met; how long the last try took; and the journal's last batch at that try. */
    readonly since?: number;
    readonly tookMs?: number;
    readonly through?: number;
  };
  readonly parked?: number;
  /** A batch has been applied since the parked rows were last tried. */
  readonly retryOwed?: boolean;
  /** The last try of the parked rows, and the `retry` request that it served. */
  readonly retried?: { readonly at: number; readonly tookMs: number; readonly ticket: number };
  readonly held?: number;
  /** The branch is sending its edits in pieces, and more are to come. */
  readonly unfinished?: boolean;
  readonly retries?: number;
  readonly unfollowed?: readonly Unfollowed[];
  /** The identities and sequences that the target could not move past the source's. */
  readonly countersBehind?: readonly string[];
  readonly oldValues?: OldValuesReport;
  readonly conflicts?: number;
  /** The scans that have begun at the target and not ended. */
  readonly scanning?: readonly ScanReport[];
  readonly recent?: readonly Sample[];
  readonly verified?: Verified;
  /** The rows that are known to differ, as last listed in storage. */
  readonly known?: { readonly stamp: string; readonly count: number };
}

/** A request is a number that only grows. Capture never writes one; it records in each batch those that it served. */
interface Request {
  readonly ticket: number;
  /** A user made the request. Setup and a branch also ask for reloads. */
  readonly byUser?: true;
}

/** Someone's decision on conflicts, for the process that serves their database. */
export interface Decision {
  readonly ids: readonly string[];
  readonly action: Resolution;
  /** Why the decision could not be carried out. */
  readonly failure?: Problem;
}

export type InquiryKey = `inquiry ${string}`;

export type Records = {
  definition: { readonly revision: number };
  /** The link that this one was called before. The hub has yet to take over its conflicts. */
  predecessor: { readonly id: string };
  /** The name under which this storage last served the link, the ticket that it had, and where the link has gone since. */
  storage: { readonly name: string; readonly ticket: number; readonly movedTo?: string };
  pause: { readonly paused: boolean };
  sync: Request;
  resync: Request;
  /** From a target that cannot continue from the journal. `mark` is set if the source may be older than the target. */
  reload: Request & { readonly after: number; readonly mark?: string };
  /** A scheduled verification is `paced`: it rests between its pages. */
  verify: Request & { readonly repair: boolean; readonly at?: number; readonly paced?: boolean };
  /** `setup --adopt` has accepted rows under this revision, so its loads may find most of theirs at the target. */
  adopted: { readonly revision: number };
  /** Another link has written to the target, which may let parked rows in. */
  retry: Request;
  /** A sign of life from a target that has nothing else to report. */
  heartbeat: { readonly at: number };
  /** The branch's batch in flight. */
  "up head": UpBatch;
} & Record<`resync ${string}`, Request> &
  Record<WatermarkKey, StoredWatermark> &
  /** A question about a row, and then its answer. Either may be an agent's, so history/inquiries.ts checks both. */
  Record<InquiryKey, { readonly at: number; readonly question: unknown; readonly answer?: unknown }> &
  /** When that agent's key ends, and whether storage refuses it already. The record goes when the key is revoked. */
  Record<`key ${string}`, { readonly expires: string; readonly refused?: boolean }> &
  Record<`${Direction} source`, SourceReport> &
  Record<`${Direction} target`, TargetReport> &
  Record<`${Direction} decisions`, { readonly decisions: readonly Decision[] }> &
  /** A digest of the target's report when its open conflicts were last published. */
  Record<`${Direction} published`, { readonly digest: string }> &
  Record<`${Direction} announced`, Request & { readonly at: number }>;

export type RecordKey = keyof Records;

/** A link's entities in Table Storage, as read by one query. */
export class State {
  readonly watermarks: ReadonlyMap<string, Watermark>;
  /** The entities that hold them. */
  readonly storedWatermarks: ReadonlyMap<WatermarkKey, StoredWatermark>;
  /** The watermarks were not read, but taken from an earlier state, and may have moved since. */
  readonly borrowsWatermarks: boolean;
  /** The highest batch that any watermark has reached. */
  readonly head?: Batch;
  readonly #records = new Map<string, { value: unknown; etag: string; ageMs?: number }>();
  readonly #readAt: number = Infinity;
  readonly #entities: ReadonlyMap<string, Entity>;

  constructor(entities: ReadonlyMap<string, Entity>, lender?: State) {
    this.#entities = entities;
    const stored = new Map<WatermarkKey, StoredWatermark>();
    for (const [key, { json, etag, times }] of entities) {
      const value = withFaultCode(deserialise(json, "link's state"));
      this.#records.set(key, { value, etag, ageMs: times && times.read - times.written });
      if (times) this.#readAt = times.read;
      if (!key.startsWith("watermark ")) continue;
      const watermark = value as StoredWatermark;
      stored.set(key as WatermarkKey, watermark);
      if (watermark.batch.number > (this.head?.number ?? 0)) this.head = watermark.batch;
    }
    this.watermarks = lender?.watermarks ?? watermarksIn(stored);
    this.storedWatermarks = lender?.storedWatermarks ?? stored;
    this.borrowsWatermarks = lender !== undefined;
    if (lender) this.head = lender.head;
  }

  get<K extends RecordKey>(key: K): Records[K] | undefined {
    return this.#records.get(key)?.value as Records[K] | undefined;
  }

  ticket(key: "sync" | "resync" | "reload" | "verify" | "retry" | `resync ${string}`): number {
    return this.get(key)?.ticket ?? 0;
  }

  source(direction: Direction): SourceReport {
    return this.get(`${direction} source`) ?? {};
  }

  target(direction: Direction): TargetReport {
    return this.get(`${direction} target`) ?? {};
  }

  /** What the clock of a report's writer says now. Storage knows the report's age, so neither clock need be right. */
  clockOf(key: `${Direction} source` | "heartbeat", now: number): number {
    const [at, ageMs] = [this.get(key)?.at, this.#records.get(key)?.ageMs];
    if (at === undefined || ageMs === undefined || ageMs < -SKEW_MS) return now;
    return Math.abs(at + ageMs - now) > SKEW_MS ? at + ageMs : now;
  }

  /** The time that retention counts back from. Storage must agree, so that a clock that is ahead deletes nothing early. */
  agreedTime(now: number): number {
    return Math.min(now, this.#readAt);
  }

  /** The latest request to reload the link, or any of its tables. */
  get lastResync(): number {
    const tables = [...this.watermarks.keys()].map((name) => this.ticket(`resync ${name}`));
    return Math.max(this.ticket("resync"), ...tables);
  }

  get inquiries(): InquiryKey[] {
    return [...this.#records.keys()].filter((key): key is InquiryKey => key.startsWith("inquiry "));
  }

  /** By storage's clock where it has one, since the writer's may be wrong. */
  ageOf(key: InquiryKey, now: number): number {
    return this.#records.get(key)?.ageMs ?? elapsed(now, this.get(key)?.at);
  }

  get paused(): boolean {
    return this.get("pause")?.paused ?? false;
  }

  /** Every watermark has reached the head. */
  get settled(): boolean {
    const all = [...this.storedWatermarks.values()];
    // guard: half-written watermarks
    return (
      this.watermarks.size === (this.head?.watermarks ?? 0) && all.every(({ batch }) => batch.id === this.head?.id)
    );
  }

  /** A change that succeeds only if the record is still as it was read here. */
  swap<K extends RecordKey>(key: K, value: Records[K] | undefined): Swap {
    return { key, json: value && serialise(value), etag: this.#records.get(key)?.etag };
  }

  /** This state, once that record has been written. It lacks the new ETag, so another swap of the record would fail. */
  after({ key, json = "", etag = "" }: Swap): State {
    return new State(new Map(this.#entities).set(key, { json, etag }));
  }

  /** Whether the two states differ only in watermarks and in the signs of life that every tick leaves. */
  sameRequests(other: State): boolean {
    const etags = (state: State): string =>
      [...state.#records]
        .flatMap(([key, { etag }]) => (/^(watermark |(main source|up source|heartbeat)$)/.test(key) ? [] : etag))
        .sort()
        .join();
    return etags(this) === etags(other);
  }

  sameWatermarks(other: State): boolean {
    const etags = (state: State): string =>
      [...state.storedWatermarks.keys()]
        .sort()
        .map((key) => state.#records.get(key)?.etag)
        .join();
    return etags(this) === etags(other);
  }
}

/** Tickets follow the clock, so they still grow after storage has been lost, and never repeat if it stands still. */
export function nextTicket(previous: number, now: number): number {
  return Math.max(previous + 1, now);
}
