/** Whether a branch may send edits, has to, or has sent them all. */
import type { Context } from "../../journal/context.ts";
import type { State } from "../../protocol/state.ts";
import { hasMoreToSend, type Ledger } from "../../replica/ledger.ts";
import { isRoundDue } from "../resting/retries.ts";

/** Whether every edit from before the latest sync request has been sent and acknowledged. */
export function hasServedSync(ledger: Ledger, state: State): boolean {
  const { inFlight, asking, ticket = 0 } = ledger.branch ?? {};
  return !inFlight && !asking && isReady(ledger, state) && hasLastLoad(ledger, state) && ticket >= state.ticket("sync");
}

/** `SourceReport.sentThrough`, if no edit is on its way. A branch with nothing `due` has none left at all. */
export function lastSettled(ledger: Ledger, state: State, due: boolean): number | undefined {
  const { inFlight, asking, unfinished } = ledger.branch ?? {};
  if (inFlight || asking || unfinished || !isReady(ledger, state)) return undefined;
  const before = Math.max(state.get("up head")?.applied ?? 0, state.source("up").sentThrough ?? 0);
  return due ? before : ledger.applied?.number;
}

export function hasLastLoad({ applied }: Ledger, { head }: State): boolean {
  return applied !== undefined && !applied.loading && applied.number >= (head?.lastLoad ?? 0);
}

/** A copy that only refreshes values, as after a migration, leaves the branch with all of its rows meanwhile. */
function hasAllRows(ledger: Ledger, state: State): boolean {
  const { number = 0, wholeAt = Infinity } = state.head ?? {};
  const applied = ledger.applied?.number ?? -1;
  return hasLastLoad(ledger, state) || (applied >= wholeAt && applied <= number);
}

/**
 * Whether the branch may send edits. Until its load ends, a branch cannot tell its own rows from the hub's. A restored
 * branch must first apply the acknowledgements that it has forgotten, or it would send the same new rows twice.
 */
function isReady(ledger: Ledger, state: State): boolean {
  const { applied, branch } = ledger;
  const reached = (applied?.number ?? 0) >= (state.target("main").applied?.number ?? 0);
  const sent = Math.max(state.get("up head")?.number ?? 0, state.target("up").applied?.number ?? 0);
  const acknowledged = sent <= Math.max(branch?.number ?? 0, applied?.served?.ack ?? 0);
  // A batch that was declined goes again only once the branch has all of the deletes that came with the acknowledgement.
  if (ledger.begun && branch?.whole) return false;
  return hasAllRows(ledger, state) && !ledger.joining?.length && reached && acknowledged;
}

/** Whether a batch is due although the log has nothing new. */
export function asksAgain(context: Context, ledger: Ledger, state: State): boolean {
  const { asking, withholding, dropped, ticket = 0 } = ledger.branch ?? {};
  const isOwed = asking || withholding || dropped || hasMoreToSend(ledger.branch);
  return isOwed || isRoundDue(context, ledger) || state.ticket("sync") > ticket;
}

export const maySend = (ledger: Ledger, state: State): boolean =>
  isReady(ledger, state) && (!ledger.branch?.inFlight || isAbandoned(ledger, state));

/** Whether the hub has passed the batch in flight without applying it, and no acknowledgement is on its way. */
function isAbandoned({ applied, branch }: Ledger, state: State): boolean {
  const inFlight = branch?.inFlight;
  const overtaken = [state.target("up").applied, state.get("up head")].some(
    (other) => other && inFlight && other.number >= inFlight.number && other.id !== inFlight.id,
  );
  return overtaken && applied?.id === state.head?.id;
}
