import host from "../../../host.json" with { type: "json" };
import { problemOf } from "../../model/errors.ts";
import type { LinkOperations } from "../../model/operations.ts";
import type { Message } from "../../model/storage.ts";
import { budget, handleMessage } from "../operations.ts";
import type { Lease } from "../poison.ts";
import type { App } from "../wiring.ts";
import { Bell } from "./bell.ts";

const { batchSize, newBatchThreshold, maxDequeueCount, visibilityTimeout, maxPollingInterval } = host.extensions.queues;

const seconds = (timeSpan: string): number => timeSpan.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);

/** Long work goes back to the end of the queue after this, so that every link gets its turn. */
const MESSAGE_BUDGET_MS = 30_000;
const QUICKEST_POLL_MS = 50;
/** How long the messages of links that were not asked for stay out of the way. */
const PASS_SECONDS = 2;

interface ApplyThread {
  handle(message: Message, budgetMs: number, signal: AbortSignal): Promise<void>;
}

/** An app whose `apply` messages may go to another thread. The first call starts it, since a direct sync needs none. */
export interface ThreadedApp extends App {
  readonly applyThread?: () => ApplyThread;
}

export interface ReceiverOptions {
  /** Other links' messages are left for some other process. */
  readonly links: readonly LinkOperations[];
  /** Until this signal aborts, a failed message is retried at once, until it succeeds or goes to the poison queue. */
  readonly hurryUntil?: AbortSignal;
  /** How long a message stays hidden after its process is killed. A live process renews the lease. */
  readonly leaseSeconds?: number;
  /** Called when a message is done with, and when `caughtUp` becomes true. */
  readonly onProgress?: () => void;
}

/** An app's running receivers. There are several when calls of the library overlap, and they share one queue. */
const RUNNING = new WeakMap<App, Set<Receiver>>();

/** What the Functions host does for a queue trigger, by the rules in host.json. */
export class Receiver {
  readonly #app: ThreadedApp;
  readonly #options: ReceiverOptions;
  readonly #leaseSeconds: number;
  readonly #passed = new Set<string>();
  readonly #peers: Set<Receiver>;
  readonly #active = new Set<Promise<void>>();
  #signal = AbortSignal.abort();
  #caughtUp = false;

  constructor(app: ThreadedApp, options: ReceiverOptions) {
    this.#app = app;
    this.#options = options;
    this.#leaseSeconds = options.leaseSeconds ?? 30;
    this.#peers = RUNNING.get(app) ?? new Set();
    RUNNING.set(app, this.#peers);
  }

  /** Every message that was waiting at the start has been received. */
  get caughtUp(): boolean {
    return this.#caughtUp;
  }

  /** Receives messages through any outage. Returns once the signal has aborted and the messages in hand are settled. */
  async run(signal: AbortSignal): Promise<void> {
    const { storage, services } = this.#app;
    const bell = new Bell();
    const onSent = (agent: string | undefined): void => (agent === services.agent ? bell.ring() : undefined);
    const active = this.#active;
    let busyAt = performance.now();

    // The thread loads its code while the first batch is captured.
    this.#app.applyThread?.();
    this.#signal = signal;
    this.#peers.add(this);
    storage.on("sent", onSent);
    while (!signal.aborted) {
      if (active.size > newBatchThreshold) {
        await Promise.race(active);
        continue;
      }
      const leases = await storage
        .queue(services.agent)
        .receive(batchSize, this.#leaseSeconds)
        .catch((error) => this.#notice(error));
      if (leases && !this.#caughtUp && this.#isEndOfQueue(leases)) {
        this.#caughtUp = true;
        this.#options.onProgress?.();
      }
      for (const lease of leases ?? []) {
        busyAt = performance.now();
        this.#receiverOf(lease).#take(lease);
      }
      if (leases?.length === batchSize) continue;
      const backOff = Math.max(QUICKEST_POLL_MS, (performance.now() - busyAt) / 5);
      await bell.wait(Math.min(backOff, seconds(maxPollingInterval) * 1000), signal);
    }
    storage.off("sent", onSent);
    this.#peers.delete(this);
    await Promise.all(active);
  }

  /** A message that a peer waits for goes straight to that peer, not back into the queue. */
  #receiverOf({ message }: Lease): Receiver {
    const wants = (receiver: Receiver): boolean =>
      !receiver.#signal.aborted && message !== undefined && !receiver.#isForOthers(message);
    return [this, ...this.#peers].find(wants) ?? this;
  }

  #take(lease: Lease): void {
    const settling = this.#settle(lease, this.#signal)
      .catch((error) => this.#notice(error))
      .finally(() => this.#active.delete(settling));
    this.#active.add(settling);
  }

  async #settle(lease: Lease, signal: AbortSignal): Promise<void> {
    const { storage, services } = this.#app;
    const { message } = lease;
    if (message && this.#isForOthers(message)) {
      this.#passed.add(message.id);
      // The message is sent again as a fresh copy, since releasing it would use up one of its deliveries.
      await storage.queue(services.agent).send(message, PASS_SECONDS);
      return lease.remove();
    }
    const { hurryUntil } = this.#options;
    let attempt = lease.deliveries;
    const handled = await this.#holding(lease, async () => {
      for (; ; attempt++) {
        try {
          await this.#handle(message, signal);
          return true;
        } catch {
          // The link's status has the cause.
          if (!hurryUntil || hurryUntil.aborted || attempt >= maxDequeueCount) return false;
        }
      }
    });
    if (!handled && attempt < maxDequeueCount) return lease.hideFor(seconds(visibilityTimeout));
    if (!handled && message) await storage.poisonQueue(services.agent).send(message);
    await lease.remove();
    for (const peer of this.#peers) peer.#options.onProgress?.();
  }

  #handle(message: Message | undefined, signal: AbortSignal): Promise<void> {
    const { applyThread } = this.#app;
    return applyThread && message?.task === "apply"
      ? applyThread().handle(message, MESSAGE_BUDGET_MS, signal)
      : handleMessage(this.#app, message, budget(MESSAGE_BUDGET_MS, signal));
  }

  async #holding<T>(lease: Lease, work: () => Promise<T>): Promise<T> {
    let renewal = Promise.resolve();
    const renew = (): void => {
      renewal = renewal.then(() => lease.hideFor(this.#leaseSeconds)).catch((error) => this.#notice(error));
    };
    const timer = setInterval(renew, (this.#leaseSeconds * 1000) / 3);
    try {
      return await work();
    } finally {
      clearInterval(timer);
      await renewal;
    }
  }

  #isEndOfQueue(leases: readonly Lease[]): boolean {
    return leases.length < batchSize || leases.some(({ message }) => message && this.#passed.has(message.id));
  }

  #isForOthers(message: Message): boolean {
    const link = this.#app.links.find(({ link }) => link.id === message.link);
    return link !== undefined && !this.#options.links.includes(link);
  }

  #notice(error: unknown): undefined {
    this.#app.notice(problemOf(error));
  }
}
