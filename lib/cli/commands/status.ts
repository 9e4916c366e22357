import { LAG_LIMIT_MINUTES } from "../../app/health.ts";
import { statusResult } from "../../app/status.ts";
import { isLagKnown, type LinkStatus, otherNotes } from "../../model/status.ts";
import type { Context, Result } from "../command.ts";
import { aligned, count, timeSpan, troubleOf } from "../format.ts";
import { type LinkReport, reportLines } from "../grouping.ts";
import { scanText } from "../progress.ts";
import { withApp } from "../with-app.ts";

const IN_STEP = `In step: no link needs attention, or lags by over ${LAG_LIMIT_MINUTES} minutes.`;

export function status(
  context: Context,
  name: string | undefined,
  { check }: { check?: boolean } = {},
): Promise<Result> {
  const { terminal } = context;
  return withApp(context, { traceless: true }, async (app) => {
    const document = await statusResult(app, name, check);
    const { ok, links, poison, failing } = document;
    const [heading = "", ...rows] = aligned([
      [
        "LINK",
        "STATE",
        "FLOW",
        "BATCH",
        "LAG",
        "APPLIED",
        ...(links.some(({ attention }) => attention.length > 0) ? ["ATTENTION"] : []),
      ],
      ...links.map(cells),
    ]);
    const reports = links.map((link, i) => ({ name: link.name, heading: rows[i] ?? "", ...detailsOf(link) }));
    terminal.advise(heading, ...reportLines(reports));
    terminal.say(...poisonLines(poison, links));
    const named = failing?.map(({ link, reasons }) => `${link} (${reasons.join(", ")})`);
    if (named) terminal.say("", ok ? IN_STEP : `Not in step: ${named.join(", ")}.`);
    return { ok, document };
  });
}

/** A blocked link has said why its batch was refused, and what to do. */
export function poisonLines(poison: number, links: readonly LinkStatus[]): string[] {
  if (poison === 0 || links.some(({ state, blocked }) => state === "blocked" || blocked)) return [];
  return [
    "",
    `${count(poison, "message")} in the poison queue, which all links share. \`rowferry replay\` tries each refused batch again, and removes the rest.`,
  ];
}

function cells(link: LinkStatus): string[] {
  const { name, state, from, to, twoWay, applied, captured, lagSeconds, appliedAt, attention } = link;
  return [
    name,
    link.notStarted && state === "loading" ? "not started" : link.blocked ? `${state}, blocked` : state,
    `${from} ${twoWay ? "<->" : "->"} ${to}`,
    applied === captured ? String(applied) : `${applied} of ${captured}`,
    isLagKnown(link) ? timeSpan(lagSeconds) : "unknown",
    appliedAt ? `${timeSpan(Math.max(0, Date.now() - Date.parse(appliedAt)) / 1000)} ago` : "never",
    [...new Set(attention.map(({ kind }) => kind))].join(", "),
  ];
}

export function detailsOf(link: LinkStatus): Pick<LinkReport, "own" | "paragraphs"> {
  const { tables, verified } = link;
  const queued = tables.filter(({ state }) => state === "queued").length;
  const verifying = tables.filter(({ state }) => state === "verifying");
  const mended = verified ? verified.found - verified.differences : 0;
  const own = [
    ...tables.filter(({ state }) => state === "loading").map(scanText),
    ...(verifying.length > 1 ? [`verifying ${count(verifying.length, "table")}`] : verifying.map(scanText)),
    link.syncing && link.state === "ok" && "A requested sync has not ended.",
    queued > 0 && `${count(queued, "table")} queued`,
    verified &&
      `Verified at ${verified.at}: ${count(verified.found, "difference")}${mended > 0 ? `, ${mended.toLocaleString("en")} since mended` : ""}`,
  ].filter((line) => typeof line === "string");
  return { own, paragraphs: [...troubleOf(link), ...otherNotes(link).map((note) => [note])] };
}
