// `conflicts` and `resolve`.
import { hash } from "node:crypto";
import { listConflicts, resolveConflicts } from "../../app/conflicts.ts";
import { selectLinks } from "../../app/operations.ts";
import type { App } from "../../app/wiring.ts";
import { bareId, type Cells, type Conflict, type Resolved } from "../../model/conflicts.ts";
import { BadInput, RowferryError } from "../../model/errors.ts";
import type { Link } from "../../model/link.ts";
import type { LinkOperations } from "../../model/operations.ts";
import { shellWord } from "../../model/remedies.ts";
import { type Context, commandLine, type Result, whoTakesOver } from "../command.ts";
import { aligned, count, headline, indent, problemLines, quoted } from "../format.ts";
import { withApp } from "../with-app.ts";

const VERSIONS = ["base", "winner", "loser", "current"] as const;

export function conflicts(context: Context, name: string | undefined, { limit = 100 }): Promise<Result> {
  const { terminal } = context;
  return withApp(context, { traceless: true }, async (app) => {
    const links = selectLinks(app, name);
    const list = await listConflicts(app, links, { limit });
    const { conflicts, more, notes, unread } = list;
    show(context, links, conflicts);
    if (more > 0) terminal.say(`${more.toLocaleString("en")} more are open. Raise --limit, or resolve these first.`);
    if (notes.length > 0) terminal.say(...notes);
    for (const problem of unread)
      terminal.advise(`${problem.link}: could not be read`, ...indent(problemLines(problem)));
    terminal.say(...nextSteps(context, conflicts));
    if (conflicts.length + more + unread.length === 0)
      terminal.say("No conflict is open, and no row is held or parked.");
    return { ok: list.ok, document: list };
  });
}

/** Each command is whole, and names the first row that it suits. */
function nextSteps(context: Context, conflicts: readonly Conflict[]): string[] {
  const run = (...words: string[]): string =>
    commandLine(context, ["resolve", ...words].map((word) => shellWord(word)).join(" "));
  const restorable = conflicts.find(({ actions }) => actions.includes("restore"));
  const lost = restorable ?? conflicts.find(({ kind }) => kind === "conflict");
  const parked = conflicts.find(({ kind, actions }) => kind === "parked" && actions.includes("dismiss"));
  return [
    restorable
      ? `${run(restorable.id, "--restore")} puts that loser back; --dismiss accepts the outcome. Both take several ids.`
      : lost && `${run(lost.id, "--dismiss")} accepts the outcome, and takes several ids.`,
    lost?.kind === "conflict" && `${run("--all", lost.link, "--dismiss")} accepts every outcome of that link.`,
    parked && `${run(parked.id, "--dismiss")} gives up that parked row's change.`,
  ].filter((line) => typeof line === "string");
}

export function conflictLines({ terminal }: Context, conflict: Conflict, { from, to }: Link): string[] {
  const { id, link, kind, table, key, at, cause, site, requested, failure } = conflict;
  const versions = VERSIONS.filter((version) => conflict[version] !== undefined);
  const names = [...new Set(versions.flatMap((version) => Object.keys(conflict[version] ?? {})))];
  const cell = (row: Cells | null | undefined, name: string): string =>
    !row ? "(no row)" : Object.hasOwn(row, name) ? quoted(row[name]) : "";
  const loser = `${kind === "conflict" ? "LOSER" : "REFUSED"}${site ? ` (${site})` : ""}`;
  const headings = { base: "BASE", winner: kind === "conflict" ? "WINNER" : "NOW", loser, current: "NOW" };
  const shown = telling(conflict, names);
  const equal = names.length - shown.length;
  const [origin, refuser] = kind === "held" ? [to, from] : [from, to];
  const rows = shown.map((name) => [name, ...versions.map((version) => cell(conflict[version], name))]);
  return [
    `${id}  ${kind}  ${link}  ${table}, key ${key}  ${at}`,
    ...indent([
      cause,
      ...(rows.length > 0 ? aligned([["COLUMN", ...versions.map((version) => headings[version])], ...rows]) : []),
      ...(equal > 0 ? [`Equal, and not shown: ${count(equal, "column")}.`] : []),
      ...(kind === "conflict"
        ? []
        : [`Correct or delete the row at ${origin.name}, or change ${refuser.name} to accept it.`]),
      ...(requested ? [`A request to ${requested} it is waiting.`] : []),
      ...(failure ? [`The last request failed: ${headline(failure)} ${terminal.asTyped(failure.remedy)}`] : []),
    ]),
  ];
}

/** The columns in which the versions differ, or all if none does. Values are cut short, so disputed ones may look equal. */
function telling(conflict: Conflict, names: readonly string[]): readonly string[] {
  // A row that both sides added has no base, from which every column would differ.
  const rows = [conflict.base ?? undefined, conflict.winner, conflict.loser, conflict.current].filter(
    (row) => row !== undefined,
  );
  const differing = names.filter(
    (name) => conflict.columns?.includes(name) || rows.some((row) => row?.[name] !== rows[0]?.[name]),
  );
  return differing.length > 0 && rows.length > 1 ? differing : names;
}

export function resolve(
  context: Context,
  ids: readonly string[],
  { restore, dismiss, all, seen }: { restore?: boolean; dismiss?: boolean; all?: string; seen?: string },
): Promise<Result> {
  // The parser takes whatever follows --all for its value.
  if (all === "--restore" || all === "--dismiss") throw usage("--all needs the name of a link.");
  if (!restore && !dismiss) throw usage("Neither --restore nor --dismiss is given.");
  if (ids.length > 0 === (all !== undefined)) throw usage("Give either ids or --all LINK.");
  if (seen !== undefined && (all === undefined || !restore)) throw usage("--seen goes only with --all and --restore.");
  const action = restore ? "restore" : "dismiss";
  const { terminal } = context;
  return withApp(context, {}, async (app) => {
    const links = selectLinks(app, all);
    const resolved: Resolved[] = [];
    const onResolved = (some: readonly Resolved[]): void => {
      for (const one of some) {
        resolved.push(one);
        terminal.say(resolvedLine(one, action));
      }
    };
    const chosen = all === undefined ? { ids, left: [], changed: [] } : await everyConflict(app, links);
    if (restore) refuseUnseen(context, links, chosen.changed, `resolve --all ${all} --restore`, seen);
    await resolveConflicts(app, links, chosen.ids, action, onResolved);

    if (resolved.length === 0) terminal.say("No conflict was resolved.");
    if (chosen.left.length > 0) terminal.advise(...chosen.left);
    const requested = resolved.filter(({ result }) => result === "requested").length;
    if (requested > 0)
      terminal.say(
        `Another process syncs the database that has ${count(requested, "row")} of these, and acts when it next runs.`,
        `${commandLine(context, "conflicts")} then shows any that it could not resolve.`,
      );
    else if (resolved.some(({ result }) => result === "restored")) terminal.say(whoTakesOver(context));
    return { ok: true, document: { resolved } };
  });
}

/** Shows the rows that have changed since their conflicts, unless `seen` is the token of these very rows. */
function refuseUnseen(
  context: Context,
  links: readonly LinkOperations[],
  changed: readonly Conflict[],
  command: string,
  seen?: string,
): void {
  const token = hash("sha256", `${changed.map(({ id }) => id).sort()}`).slice(0, 12);
  if (seen === undefined ? changed.length === 0 : seen === token) return;
  show(context, links, changed);
  for (const conflict of changed) context.terminal.list("conflicts", conflict);
  const again = commandLine(context, `${command} --seen ${token}`);
  throw new BadInput({
    code: "row-changed",
    cause:
      seen === undefined
        ? `Nothing was restored, since ${count(changed.length, "conflict")} would overwrite a later change, shown above.`
        : "Nothing was restored, since the rows are no longer as they were shown.",
    remedy: `Dismiss any whose later change is to stand. To restore them as they are, run ${again}.`,
  });
}

function show(context: Context, links: readonly LinkOperations[], conflicts: readonly Conflict[]): void {
  for (const { link } of links)
    for (const conflict of conflicts)
      if (conflict.link === link.name) context.terminal.say(...conflictLines(context, conflict, link), "");
}

interface Chosen {
  readonly ids: readonly string[];
  /** Lines that tell the user which rows `ids` leaves out. */
  readonly left: readonly string[];
  /** The conflicts whose rows have changed since the conflict was recorded. */
  readonly changed: readonly Conflict[];
}

/** Parked rows are left out: to dismiss one is to give up a change, so each must be named. */
async function everyConflict(app: App, links: readonly LinkOperations[]): Promise<Chosen> {
  const { conflicts, more, unread } = await listConflicts(app, links, {});
  if (unread[0]) throw new RowferryError(unread[0]);
  const ids = conflicts.flatMap(({ id, kind }) => (kind === "conflict" ? id : []));
  const refused = conflicts.length - ids.length;
  const left = [
    refused > 0 && `--all leaves out ${count(refused, "held or parked row")}, which \`rowferry conflicts\` lists.`,
    more > 0 && `Another process has yet to list ${count(more, "more row")}. Repeat this once it has run.`,
  ];
  const changed = conflicts.filter(({ id }) => id !== bareId(id));
  return { ids, left: left.filter((line) => line !== false), changed };
}

function resolvedLine({ id, link, table, key, result, withParent }: Resolved, action: string): string {
  const outcome = result === "requested" ? `${action} requested` : `${result}${withParent ? " with its parent" : ""}`;
  return `${id}  ${link}  ${table}, key ${key}: ${outcome}`;
}

function usage(cause: string): BadInput {
  const remedy =
    "Run `rowferry resolve ID... --restore` or `--dismiss`, with ids from `rowferry conflicts` or with `--all LINK`.";
  return new BadInput({ code: "usage", cause, remedy });
}
