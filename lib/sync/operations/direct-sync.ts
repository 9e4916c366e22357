/**
 * A requested sync, where one process serves both ends of a link that is in step. It goes from each step straight to the
 * next, without messages or polling. A load, and whatever is unusual, it leaves to the queue and the timer.
 */
import { RowferryError } from "../../model/errors.ts";
import type { DirectSync, OutOfTime } from "../../model/operations.ts";
import type { Direction, Message } from "../../model/storage.ts";
import type { Captured } from "../capture/capture.ts";
import { type Context, contextOf, directionsOf, hasAgent, serves } from "../journal/context.ts";
import { captureRequested, requestOf, verifyRequested } from "../protocol/requests.ts";
import type { State } from "../protocol/state.ts";
import { strayProblem } from "../replica/serving-storage.ts";
import { isBehind, isLinkLoading } from "../runtime/progress.ts";
import { recheckCatalog } from "../runtime/recheck.ts";
import { runApply } from "../runtime/run-apply.ts";
import { runCapture } from "../runtime/run-capture.ts";
import { captureOwed, dueWork, outcomeOf } from "../runtime/schedule.ts";
import type { SingleFlight } from "../runtime/single-flight.ts";
import { DirectEntities } from "./direct-entities.ts";
import { directStorage } from "./direct-storage.ts";
import { statusOf } from "./status.ts";

type Step = readonly [Message["task"], Direction];

const ONE_WAY: readonly Step[] = [
  ["capture", "main"],
  ["apply", "main"],
];

/** The branch goes first, so that one batch of the hub's brings its changes and the acknowledgement. */
const TWO_WAY: readonly Step[] = [["capture", "up"], ["apply", "up"], ...ONE_WAY, ["capture", "up"]];

const lastSent = (state: State): number => state.get("up head")?.number ?? 0;

export async function syncDirectly(
  context: Context,
  jobs: SingleFlight,
  outOfTime: OutOfTime,
): Promise<DirectSync | undefined> {
  const { link, storage } = context;
  if (hasAgent(link) || !serves(context, link.from)) return undefined;
  const chain = new Chain(context, jobs, outOfTime);
  try {
    const synced = await chain.run();
    if (!synced?.atRest) for (const message of chain.unsent) await storage.send(undefined, message);
    return synced;
  } catch (error) {
    // The link's status has a refusal, and the sync that takes over meets an outage for itself.
    if (error instanceof RowferryError) return undefined;
    throw error;
  }
}

class Chain {
  /** The messages of the last step, which are needed only if the next is not taken here. */
  unsent: Message[] = [];
  readonly #context: Context;
  readonly #entities: DirectEntities;
  readonly #jobs: SingleFlight;
  readonly #outOfTime: OutOfTime;
  /** A capture did not end here. The queue lets its next batches overlap with applying. */
  #handsOver = false;
  /** The branch's last search for edits, and the hub's batch that it had applied by then. */
  #searched?: Pick<Captured, "completeAt"> & { readonly after?: string };

  constructor(context: Context, jobs: SingleFlight, outOfTime: OutOfTime) {
    this.#jobs = jobs;
    this.#outOfTime = outOfTime;
    const { link, links, cache } = context;
    this.#entities = new DirectEntities(context.storage.entities(link.id));
    const storage = directStorage(context.storage, [link.id, this.#entities], (message) => this.unsent.push(message));
    this.#context = { ...contextOf(link, { ...context, storage }, links), cache, rechecks: new Map() };
  }

  async run(): Promise<DirectSync | undefined> {
    const context = this.#context;
    const { link, store, now } = context;
    let state = await store.read();
    if (!this.#mayGoOn(state) || !isInStep(context, state) || (await strayProblem(context, state))) return undefined;
    const request = state.swap("sync", requestOf(state, "sync", now()));
    state = state.after(request);
    const ticket = state.ticket("sync");
    if (dueWork(context, state, { direction: "main", now: now() }).verify || !(await store.swap(request)))
      return undefined;

    // The second database's catalog is checked while the first is read.
    const ahead = recheckCatalog(context, link.twoWay ? link.from : link.to, state, true).catch(() => {});
    const ended = await this.#takeSteps(state).finally(() => Promise.all([ahead, this.#entities.flush()]));
    if (!ended || outcomeOf(context, ended, ticket) !== "done") return undefined;
    return { status: await statusOf(context, ended), atRest: this.#isAtRest(ended) };
  }

  /** The state after the last step, if that was reached. */
  async #takeSteps(requested: State): Promise<State | undefined> {
    let state = requested;
    const steps = [...(this.#context.link.twoWay ? TWO_WAY : ONE_WAY)];
    for (let step = steps.shift(); step; step = steps.shift()) {
      const [task, direction] = step;
      if (!this.#mayGoOn(state)) return undefined;
      if (task === "capture" && direction === "up" && !this.#owesSearch(state)) continue;
      this.unsent = [];
      const first = state;
      await this.#jobs.whenFree(`${task} ${direction}`, async () => {
        state = await (task === "capture" ? this.#capture(direction, first) : this.#apply(direction, first));
      });
      // A branch sends a backlog piece by piece, each after the last is acknowledged.
      if (steps.length === 0 && lastSent(state) > lastSent(first) && captureOwed(state, "up"))
        steps.push(...TWO_WAY.slice(1));
    }
    return state;
  }

  async #capture(direction: Direction, state: State): Promise<State> {
    const captured = await runCapture(this.#context, direction, state, () => true, false);
    if (direction === "up") this.#searched = { ...captured, after: state.target("main").applied?.id };
    this.#handsOver ||= captured?.more !== false;
    return this.#known();
  }

  async #known(): Promise<State> {
    return this.#entities.state ?? this.#context.store.read();
  }

  async #apply(lane: Direction, state: State): Promise<State> {
    const { link, store, newId } = this.#context;
    const message = { format: 1, task: "apply", link: link.id, lane, batch: 0, id: newId() } as const;
    // A branch has one batch in flight, so no other can have been published meanwhile.
    const read = lane === "up" ? () => this.#known() : undefined;
    return (await runApply(this.#context, message, state, this.#outOfTime, read)) ?? store.read();
  }

  #mayGoOn(state: State): boolean {
    const reports = directionsOf(this.#context.link).flatMap((way) => [state.source(way), state.target(way)]);
    if (this.#handsOver || this.#outOfTime() || reports.some(({ fault }) => fault)) return false;
    return !state.paused && !isLinkLoading(state) && !verifyRequested(state);
  }

  /** The hub's rows may have made the branch's triggers edit others, so a search follows each of its batches. */
  #owesSearch(state: State): boolean {
    return captureOwed(state, "up") || this.#searched?.after !== state.target("main").applied?.id;
  }

  /** Each side has been read since it last took a batch, and had nothing to send. Rows that wait may yet be let in. */
  #isAtRest(state: State): boolean {
    if (!this.#context.link.twoWay) return isInStep(this.#context, state);
    const { parked = 0, held = 0, unfinished } = state.target("main");
    const sent = this.#searched?.completeAt ?? Infinity;
    if (parked + held > 0 || unfinished || sent > (state.target("up").applied?.number ?? 0)) return false;
    return !this.#owesSearch(state) && isInStep(this.#context, state);
  }
}

const isInStep = ({ link }: Context, state: State): boolean =>
  !captureRequested(state) && !directionsOf(link).some((direction) => isBehind(state, direction));
