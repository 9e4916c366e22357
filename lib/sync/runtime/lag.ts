// How far behind a link is, and which of its sides has stopped reporting.

import { type Endpoint, serverOf } from "../../model/link.ts";
import type { Attention } from "../../model/status.ts";
import type { Direction } from "../../model/storage.ts";
import { type Context, directionsOf, endsOf } from "../journal/context.ts";
import { elapsed, SKEW_MS } from "../protocol/clock.ts";
import { lastCapture, type State } from "../protocol/state.ts";
import { headOf, isBehind } from "./progress.ts";
import { needsHeartbeat } from "./schedule.ts";

/** How late a side may be. A function app's timer can stop for a minute while it moves between instances. */
const SILENT_MS = 90_000;

/** The age of a time in the future is unknown. Its distance from now is taken, so that it never shows as no lag. */
const age = (now: number, at: number): number => (at > now + SKEW_MS ? at - now : Math.max(0, now - at));

/** How long the oldest batch that the target lacks has waited. */
export async function backlogAge({ journal, now }: Context, state: State, direction: Direction): Promise<number> {
  const head = headOf(state, direction);
  if (!head || !isBehind(state, direction)) return 0;
  const next = (state.target(direction).applied?.number ?? 0) + 1;
  const oldest =
    direction === "main" && next < head.number
      ? await journal.manifest(Math.max(next, state.head?.epoch ?? 0))
      : undefined;
  return age(state.clockOf(`${direction} source`, now()), (oldest?.batch ?? head).capturedAt);
}

/** How long a branch has been sending a backlog in pieces. Each piece is a new batch, however old its edits are. */
export function unsentAge({ now }: Context, state: State): number {
  const { backlogAt } = state.source("up");
  return backlogAt === undefined ? 0 : age(state.clockOf("up source", now()), backlogAt);
}

/** How late the next capture is, counted from the last that finished. */
export function overdue({ link, now }: Context, state: State, direction: Direction): number {
  const at = lastCapture(state.source(direction));
  if (link.every === "manual" || at === undefined) return 0;
  const clock = state.clockOf(`${direction} source`, now());
  return at > clock + SKEW_MS ? at - clock : Math.max(0, clock - at - link.every);
}

/** One entry for each process that should have reported by now, and has not. */
export function silentSides(context: Context, state: State): Attention[] {
  const { link } = context;
  const { every } = link;
  if (state.paused || every === "manual") return [];
  const signs = directionsOf(link).map(
    (direction): [Endpoint, `${Direction} source` | "heartbeat", number | undefined] => {
      const { at, startedAt } = state.source(direction);
      return [endsOf(link, direction).source, `${direction} source`, at ?? startedAt];
    },
  );
  if (needsHeartbeat(link)) signs.push([link.to, "heartbeat", state.get("heartbeat")?.at]);

  const silent = new Map<string | undefined, Attention>();
  for (const [end, key, at] of signs) {
    const { name, agent } = end;
    const clock = state.clockOf(key, context.now());
    if (at === undefined || elapsed(clock, at) <= every + SILENT_MS || silent.has(agent)) continue;
    const time = new Date(at + context.now() - clock).toISOString();
    const ahead = at > clock;
    silent.set(agent, {
      kind: "silent",
      cause: ahead
        ? `The last report on ${name} is dated ${time}, in the future, so its age is unknown.`
        : `The process that syncs ${name} has not reported since ${time}.`,
      remedy: `Check that ${serverOf(end)} is running${ahead ? ", and that the clocks are right" : ""}.`,
    });
  }
  return [...silent.values()];
}
