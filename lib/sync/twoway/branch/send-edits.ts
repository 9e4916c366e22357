/** Stores a branch's edits as a batch, and publishes it. */

import { BUSY, type Database } from "../../../model/database.ts";
import { dictionary } from "../../../model/dictionary.ts";
import { Refused } from "../../../model/errors.ts";
import { withRetries } from "../../apply/recovery/retries.ts";
import { type ApplySession, openSession, saveLedger } from "../../apply/session.ts";
import type { Captured } from "../../capture/capture.ts";
import { type Context, send } from "../../journal/context.ts";
import type { UpBatch } from "../../protocol/batch.ts";
import { serialise } from "../../protocol/format.ts";
import { nextTicket, type State } from "../../protocol/state.ts";
import { branchOf, hasMoreToSend, type Ledger } from "../../replica/ledger.ts";
import { resolveTarget } from "../../replica/linked-tables.ts";
import type { LinkedTable, Resolved } from "../../schema/linked-table.ts";
import { bindTarget } from "../../schema/target-table.ts";
import { putEdits } from "../edits.ts";
import { keepSurvey, needsSurvey, type Survey, surveyIfLarge } from "../pieces/survey.ts";
import { readResting, restingIn } from "../resting/resting-rows.ts";
import { Retries } from "../resting/retries.ts";
import { branchTables, sendingTables } from "../tables.ts";
import { showHeld } from "./acknowledgements.ts";
import { gather } from "./gather.ts";
import { inspectBranch } from "./inspect.ts";
import { forgetRefilled } from "./migrations.ts";
import { Outbox, outboxOf, takeBack } from "./outbox.ts";
import { asksAgain, hasLastLoad, hasServedSync, lastSettled, maySend } from "./readiness.ts";
import { methodAtBranch, waitingPositions } from "./tracking.ts";

interface Stored {
  readonly before: Ledger;
  readonly ledger: Ledger;
  readonly uploaded?: true;
}

/** How a search for edits ended: the ledger as it was found, and whether a batch was `due`. */
interface Searched {
  readonly before: Ledger;
  readonly due: boolean;
  readonly stored: Stored | typeof BUSY;
}

/** The edits are too many to list under the lock. */
class NeedsSurvey extends Error {}

/**
 * One batch is in flight at a time; edits made meanwhile wait for the next. A look without the lock comes first, unless
 * the lock is `expected` to be needed whatever that would find.
 */
export async function sendEdits(context: Context, state: State, expected = false): Promise<Captured> {
  const database = await context.database(context.link.to.name);
  await stampLog(context, database);
  const { before, due, stored } =
    (expected && (await storeIfFew(context, state))) || (await lookAndStore(context, database, state));
  await askForMissedLoads(context, before, state);
  if (stored === BUSY) return { more: false };

  const { ledger, uploaded } = stored;
  const { inFlight, unfinished, number = 0 } = ledger.branch ?? {};
  if (inFlight && (state.get("up head")?.number ?? 0) < inFlight.number)
    await publish(context, database, state, inFlight, uploaded);
  const more = due && hasMoreToSend(ledger.branch) && !inFlight;
  // A branch whose application keeps writing has its next batch in flight as soon as the last is acknowledged.
  const served = hasServedSync(before, state) || hasServedSync(ledger, state);
  const backlog = unfinished !== undefined;
  return { more, backlog, sentThrough: lastSettled(before, state, due), completeAt: served ? number : undefined };
}

async function storeIfFew(context: Context, state: State): Promise<Searched | undefined> {
  try {
    const stored = await storeBatch(context, state, undefined, true);
    return stored === BUSY ? undefined : { before: stored.before, due: maySend(stored.before, state), stored };
  } catch (error) {
    if (error instanceof NeedsSurvey) return undefined;
    throw error;
  }
}

async function lookAndStore(context: Context, database: Database, state: State): Promise<Searched> {
  let survey: Survey | undefined;
  const [before, due] = await database.read(async (snapshot): Promise<[Ledger, boolean]> => {
    const [ledger, resolved] = await resolveTarget(context, database, snapshot);
    const { branch } = ledger;
    if (!maySend(ledger, state)) return [ledger, false];
    const target = await bindTarget(context, database, sendingTables(resolved.tables), await snapshot.catalog([]));
    const inspected = await inspectBranch(database, snapshot, target.tables, branch);
    const changed = inspected.some(
      ({ table, look, position }) => look !== "none" || position.version !== branch?.positions[table.id]?.version,
    );
    const resting = await readResting({ context, database, reader: snapshot }, target, ledger);
    survey = await surveyIfLarge(
      { context, database, target, snapshot, resting, ticket: state.ticket("sync") },
      ledger,
      inspected,
    );
    return [ledger, changed || resting.outdated || branch?.inFlight !== undefined || asksAgain(context, ledger, state)];
  });
  return { before, due, stored: due ? await storeBatch(context, state, survey) : { before, ledger: before } };
}

/** Goes by the tables that this process last found, if any, which spares a transaction that only reads the ledger. */
async function stampLog(context: Context, database: Database): Promise<void> {
  const resolve = async (): Promise<Resolved> =>
    (await database.readCommitted((reader) => resolveTarget(context, database, reader)))[1];
  const isLogged = ({ tables }: Resolved): boolean =>
    tables.some((table) => methodAtBranch(database, table) === "trigger");
  if (!isLogged(context.cache.target ?? (await resolve()))) return;
  await database.stampLog(context.now()).catch(async (error: unknown) => {
    // The log may have gone with the link, which is then the fault to report, or with the last table that needed it.
    if (!(error instanceof Refused) || isLogged(await resolve())) throw error;
  });
}

/**
 * Requests a reload of each joining table that the hub considers loaded. The branch would otherwise wait for that load
 * for ever.
 */
async function askForMissedLoads({ store, now }: Context, ledger: Ledger, state: State): Promise<void> {
  for (const id of ledger.applied?.id === state.head?.id ? (ledger.joining ?? []) : []) {
    const [position, ticket] = [state.watermarks.get(id)?.position, state.ticket(`resync ${id}`)];
    if (position && !position.scan && ticket <= (position.resync ?? 0))
      await store.put(`resync ${id}`, { ticket: nextTicket(ticket, now()) });
  }
}

/** The batch and the new bases commit together, under the lock that keeps the hub's batches out meanwhile. */
function storeBatch(
  context: Context,
  state: State,
  survey: Survey | undefined,
  onlyIfFew = false,
): Promise<Stored | typeof BUSY> {
  return withRetries(context, "main", async (attempt) => {
    const { database, transaction } = attempt;
    const [ledger, resolved] = await resolveTarget(context, database, transaction);
    const before = structuredClone(ledger);
    if (!maySend(ledger, state) || (survey && !survey.holdsFor(ledger))) return { before, ledger };
    const open = async (tables: readonly LinkedTable[]): Promise<ApplySession> => {
      const target = await bindTarget(context, database, tables, await transaction.catalog([]));
      return openSession(attempt, { batch: "up", ledger, target, shared: true });
    };
    const session = await open(sendingTables(resolved.tables));
    const { target } = session;
    const branch = branchOf(ledger);
    if (branch.inFlight) {
      await takeBack(await open(branchTables(resolved.tables)), branch.inFlight.number);
      branch.asking = true;
    }

    const number =
      Math.max(branch.number, state.get("up head")?.number ?? 0, state.target("up").applied?.number ?? 0) + 1;
    const capturedAt = context.now();
    const ticket = Math.max(state.ticket("sync"), branch.ticket ?? 0);
    const isAsked = asksAgain(context, ledger, state) || (await restingIn(session)).outdated;
    const retries = await Retries.open(session, number, ticket);
    const outbox = new Outbox(session, number, retries.takesAll);
    const { inspected, piece, gathered } = await database.read(async (snapshot) => {
      const inspected = await inspectBranch(database, snapshot, target.tables, branch);
      if (onlyIfFew && needsSurvey(context, inspected)) throw new NeedsSurvey();
      if (!isAsked && !retries.any && inspected.every(({ look }) => look === "none")) return { inspected };
      for (const table of inspected) await forgetRefilled(session, snapshot, table);
      const piece = await survey?.nextPiece(session, snapshot, inspected, retries, ticket);
      for (const table of inspected) await gather(session, snapshot, outbox, retries, table, piece?.selectionOf(table));
      return { inspected, piece, gathered: true };
    });
    const tried = await retries.close();

    const [anyTable] = target.tables;
    if (branch.dropped && outbox.parts === 0 && anyTable) await outbox.put(anyTable, { edits: [] });
    const { parts, rows } = outbox;
    const isUnfinished = piece?.last === false || outbox.leavesQuestions;
    // The hub takes `applied` to mean that no edit from before that batch is left, and closes the rows that have departed.
    const [revision, applied] = [
      ledger.revision,
      isUnfinished || tried.leavesHeld ? undefined : ledger.applied?.number,
    ];
    const continues = branch.unfinished !== undefined || undefined;
    const batch = { number, capturedAt, revision, applied, parts, rows, continues };
    // The pages that are still to come may withhold rows, which a sync must then ask for.
    const servesSync = piece?.servesSync !== false && !outbox.leavesQuestions && hasLastLoad(ledger, state);
    const owesRound = piece?.passesOverResting && !isUnfinished && retries.resting.all.length > 0;
    ledger.branch = {
      positions: isUnfinished
        ? branch.positions
        : dictionary([
            ...waitingPositions(resolved.tables, branch.positions),
            ...inspected.map(({ table, position }) => [table.id, position] as const),
          ]),
      number: parts > 0 ? number : Math.max(branch.number, branch.recounted ?? 0),
      inFlight: parts > 0 ? { ...batch, id: context.newId() } : undefined,
      unfinished: isUnfinished ? context.newId() : undefined,
      round: owesRound ? undefined : tried.round,
      askedAt: branch.askedAt,
      retrying: owesRound || tried.retrying,
      ticket: (servesSync && tried.ticket) || branch.ticket,
    };
    attempt.afterCommit(async () => keepSurvey(context, isUnfinished ? piece?.rest(ledger) : undefined));
    // If there is nothing to send, the held rows that do not rest have left the link.
    if (parts === 0 && gathered) await showHeld(session, []);
    await saveLedger(session);
    const { inFlight } = ledger.branch;
    if (inFlight) attempt.afterCommit((context) => outbox.upload(context, inFlight));
    return { before, ledger, uploaded: true };
  });
}

/** Publishing is safe to repeat: the parts are named for the batch, and the head only moves to a higher number. */
async function publish(
  context: Context,
  database: Database,
  state: State,
  batch: UpBatch,
  uploaded?: true,
): Promise<void> {
  if (!uploaded && !(await uploadOutbox(context, database, batch))) return;
  if (!(await context.store.swap(state.swap("up head", batch)))) return;
  context.report({ type: "captured", link: context.link.name, batch: batch.number, rows: batch.rows, loading: false });
  await send(context, "apply", "up", batch.number);
}

/** False if the batch is no longer the one in flight. */
function uploadOutbox(context: Context, database: Database, batch: UpBatch): Promise<boolean> {
  return database.read(async (snapshot) => {
    const [{ branch }] = await resolveTarget(context, database, snapshot);
    if (branch?.inFlight?.id !== batch.id) return false;
    for await (const page of outboxOf({ database, context }).pages(snapshot)) {
      for (const [index, part] of page) await putEdits(context, batch, Number(index), serialise(part));
    }
    return true;
  });
}
