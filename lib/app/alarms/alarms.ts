// `notify`: looks at each link's status, raises the alarms that are due in its record of incidents, and has them posted.
// It reads only storage, so it sees links behind agents too, and it shares no lock or queue with the sync.
import pLimit from "p-limit";
import { type Problem, problemOf, Transient } from "../../model/errors.ts";
import type { LinkOperations } from "../../model/operations.ts";
import {
  type IncidentLog,
  incidentsInMemory,
  type Snapshot,
  StoredIncidents,
} from "../../sync/journal/incident-log.ts";
import { elapsed } from "../../sync/protocol/clock.ts";
import { type Finding, finished, newsFor, observe, raise, sameRecord, tidy } from "../events/incidents.ts";
import { findingOf, unreadable } from "../events/troubles.ts";
import type { App } from "../wiring.ts";
import { Delivery, isWaiting } from "./deliver.ts";
import { addressOf } from "./webhook.ts";

const LOOK_MS = 10_000;
const SIDE_BY_SIDE = 8;
const TRIES = 4;

/** Raises and posts the links' alarms. No method rejects: faults become notices. */
export class Alarms {
  readonly #app: App;
  readonly #signal: AbortSignal | undefined;
  readonly #deliveries: Delivery[] = [];
  readonly #unusable: Problem[] = [];
  readonly #outages: IncidentLog;
  readonly #sending = new Set<Delivery>();
  readonly #logs = new Map<LinkOperations, IncidentLog>();
  #lookedAt = Number.NEGATIVE_INFINITY;
  #looking = false;
  #checks: Promise<unknown> = Promise.resolve();

  constructor(app: App, signal?: AbortSignal) {
    const { config, services, links } = app;
    const now = (): number => services.now();
    this.#app = app;
    this.#signal = signal;
    this.#outages = incidentsInMemory(now);
    for (const webhook of config.webhooks) {
      try {
        this.#deliveries.push(new Delivery(webhook, addressOf(webhook)));
      } catch (error) {
        const problem = problemOf(error);
        // An agent that is not given the address leaves posting to the hub.
        if (services.agent === undefined || problem.code !== "setting-missing") this.#unusable.push(problem);
      }
    }
    if (this.#deliveries.length + this.#unusable.length === 0) return;
    for (const link of links) this.#logs.set(link, new StoredIncidents(services.storage, link.link.id, now));
  }

  /** Watches while the work lasts, and looks once more at its end. The work's result waits for no post. */
  async during<T>(work: Promise<T>): Promise<T> {
    const timer = setInterval(() => this.begin(), LOOK_MS);
    try {
      return await work;
    } finally {
      clearInterval(timer);
      this.#checks = this.#checks.then(() => {
        this.#lookedAt = Number.NEGATIVE_INFINITY;
        return this.check();
      });
    }
  }

  /** Begins a check, which only `posted` waits for. */
  begin(): void {
    this.#checks = Promise.all([this.#checks, this.check()]).then(() => {});
  }

  /** Resolves once the checks that have begun have ended, with their posts. */
  async posted(): Promise<void> {
    await this.#checks;
  }

  /** Looks at most every ten seconds. Calls may overlap, so a webhook that hangs delays neither a look nor another webhook. */
  async check(): Promise<void> {
    const now = this.#app.services.now();
    if (this.#logs.size === 0 || this.#looking || elapsed(now, this.#lookedAt) < LOOK_MS) return;
    this.#lookedAt = now;
    for (const problem of this.#unusable) this.#app.notice(problem);
    this.#looking = true;
    const seen = await this.#lookAtAll().finally(() => {
      this.#looking = false;
    });
    await Promise.all(
      this.#deliveries.map((delivery) =>
        this.#send(
          delivery,
          [...seen].flatMap(([log, snapshot]) => (snapshot && delivery.isDue(snapshot) ? log : [])),
        ),
      ),
    );
  }

  async #lookAtAll(): Promise<Map<IncidentLog, Snapshot | undefined>> {
    const seen = new Map<IncidentLog, Snapshot | undefined>();
    const unread = new Map<string, Problem>();
    await pLimit(SIDE_BY_SIDE).map(this.#logs, async ([link, log]) => {
      try {
        if (!this.#signal?.aborted) seen.set(log, await this.#record(log, () => findingAt(link)));
      } catch (error) {
        this.#app.notice(problemOf(error), link.link.name);
        if (error instanceof Transient) unread.set(link.link.name, error.problem);
      }
    });
    if (this.#signal?.aborted) return new Map();
    return seen.set(this.#outages, await this.#record(this.#outages, async () => outageOf(unread)));
  }

  /**
   * The log is read before the status, so a status that is older than the log is never written. A lost race is tried again,
   * since the winner may post nothing, and a `sync` has no later look. Undefined if nothing is to be posted.
   */
  async #record(log: IncidentLog, find: () => Promise<Finding | undefined>): Promise<Snapshot | undefined> {
    for (let tries = 0; tries < TRIES; tries++) {
      const snapshot = await log.read();
      const finding = await find();
      const written = finding && (await this.#write(log, snapshot, finding));
      if (written || !finding) return written;
    }
    return undefined;
  }

  /** Undefined after a lost race. */
  async #write(log: IncidentLog, snapshot: Snapshot, finding: Finding): Promise<Snapshot | undefined> {
    const { config, services } = this.#app;
    const { current, now } = snapshot;
    const ids = config.webhooks.map(({ id }) => id);
    const observed = raise(
      observe(current, finding, now, () => services.newId()),
      finding,
      now,
    );
    // A lease or a pause stays to its end even for a webhook that this config lacks, since another process may have it.
    const done = finished(observed, ids, now);
    const isOwed = (id: string): boolean => observed.incidents.some((it) => !done.includes(it) && newsFor(id, it));
    const attempts = Object.entries(current.attempts).filter(
      ([id, { next }]) => isWaiting(next, now) || (ids.includes(id) && isOwed(id)),
    );
    const next = { ...observed, attempts: Object.fromEntries(attempts) };
    const unchanged = sameRecord(next, current);
    if (!unchanged && !(await snapshot.replace(next))) return undefined;
    const written = unchanged ? snapshot : await log.read();
    const tidied = await tidy(log, written, ids);
    return tidied && { ...written, current: tidied };
  }

  /** One post at a time, as Slack and Teams ask. After a failure, the other links wait for the next look. */
  async #send(delivery: Delivery, logs: readonly IncidentLog[]): Promise<void> {
    if (this.#sending.has(delivery)) return;
    this.#sending.add(delivery);
    for (const log of logs) {
      const problem = await delivery.send(log, this.#signal).catch(problemOf);
      if (!problem) continue;
      this.#app.notice(problem);
      break;
    }
    this.#sending.delete(delivery);
  }
}

/** Undefined if another storage serves the link. That one speaks for it, and the link may well be healthy there. */
async function findingAt(operations: LinkOperations): Promise<Finding | undefined> {
  try {
    const status = await operations.status();
    return status.code === "other-storage" ? undefined : findingOf(status);
  } catch (error) {
    if (error instanceof Transient) throw error;
    return unreadable(operations.link.name, "blocked", problemOf(error));
  }
}

/** One incident for all the links whose state cannot be read from storage. */
function outageOf(unread: ReadonlyMap<string, Problem>): Finding {
  const [first] = unread;
  if (!first) return { link: "", sightings: [], hides: () => false };
  const [name, problem] = first;
  return unreadable(unread.size === 1 ? name : `${name} (and ${unread.size - 1} more)`, "storage", problem);
}
