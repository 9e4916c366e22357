/** What all of a link's steps are given: its config, storage, databases and clock. */

import type { Endpoint, Link } from "../../model/link.ts";
import type { Services } from "../../model/operations.ts";
import type { Blobs, Direction, Message } from "../../model/storage.ts";
import type { Manifest } from "../protocol/batch.ts";
import type { State } from "../protocol/state.ts";
import type { Resolved } from "../schema/linked-table.ts";
import { Journal } from "./journal.ts";
import { StateStore, type StateWatcher } from "./state-store.ts";

export interface WatchedServices extends Services {
  /** By a link's id: what hears of its state as the sync reads and writes that. */
  readonly watchers?: ReadonlyMap<string, StateWatcher>;
}

/** One link, with the world that it runs in. */
export interface Context extends WatchedServices {
  readonly link: Link;
  /** All of the config's links, some of which may write to the same database. */
  readonly links: readonly Link[];
  /** Rows travel both ways between the link's databases: by this link, or by it and another. */
  readonly exchanges: boolean;
  readonly blobs: Blobs;
  readonly journal: Journal<Manifest>;
  readonly store: StateStore;
  /** In a direct sync: the checks of a catalog that have begun. */
  readonly rechecks?: Map<string, Promise<void>>;
  readonly cache: {
    /** These belong to replica/linked-tables.ts, which checks each entry's revision before it uses it. */
    source?: Resolved;
    target?: Resolved;
    /** The last change to the source's schema that the link could not evolve with, with the reasons. */
    examined?: { readonly drift: string; readonly occasion: string; readonly notes: readonly string[] };
    /** The last capture, if it found nothing, and how many probes may still stand in for the next. */
    idle?: { readonly state: State; readonly at: number; readonly probes: number; readonly notes?: readonly string[] };
    /** When the source's checks were last compared with the definition's. */
    checked?: string;
    /** When the target last tried again to make the schema changes that it goes on without. */
    retried?: string;
    /** When each database was last found to be served by this storage. */
    claimedAt?: Map<string, number>;
    /** The rows that this process has changed and not yet reported. */
    changed?: Partial<Record<Direction, number>>;
  };
}

export function contextOf(link: Link, services: WatchedServices, links: readonly Link[]): Context {
  const blobs = services.storage.blobs(link.id, "main");
  return {
    agent: services.agent,
    storage: services.storage,
    limits: services.limits,
    database: (name) => services.database(name),
    now: () => services.now(),
    newId: () => services.newId(),
    report: (event) => services.report(event),
    reveal: (error) => services.reveal?.(error),
    watchers: services.watchers,
    link,
    links,
    exchanges:
      link.twoWay !== undefined ||
      links.some(({ from, to }) => from.name === link.to.name && to.name === link.from.name),
    blobs,
    journal: new Journal(blobs),
    store: new StateStore(services.storage.entities(link.id), services.watchers?.get(link.id)),
    cache: {},
  };
}

export function serves({ agent }: Pick<Services, "agent">, endpoint: Endpoint): boolean {
  return endpoint.agent === agent;
}

export const hasAgent = ({ from, to }: Link): boolean => from.agent !== undefined || to.agent !== undefined;

export const directionsOf = ({ twoWay }: Link): Direction[] => (twoWay ? ["main", "up"] : ["main"]);

export function endsOf({ from, to }: Link, direction: Direction): { source: Endpoint; target: Endpoint } {
  return direction === "main" ? { source: from, target: to } : { source: to, target: from };
}

export function send(
  context: Context,
  task: Message["task"],
  direction: Direction,
  batch: number,
  id = context.newId(),
): Promise<void> {
  const { source, target } = endsOf(context.link, direction);
  const { agent } = task === "apply" ? target : source;
  return context.storage.send(agent, { format: 1, task, link: context.link.id, lane: direction, batch, id });
}
