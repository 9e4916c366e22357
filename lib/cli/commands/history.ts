import { selectLinks } from "../../app/operations.ts";
import type { LinkOperations } from "../../model/operations.ts";
import type { HistoryEntry } from "../../model/status.ts";
import type { Context, Result } from "../command.ts";
import { indent, quoted } from "../format.ts";
import { withApp } from "../with-app.ts";

export function history(context: Context, name: string, table: string, key: string | undefined): Promise<Result> {
  const { terminal } = context;
  return withApp(context, { traceless: true }, async (app) => {
    const links = selectLinks(app, name);
    let found = false;
    for (const link of links) {
      let heading = links.length > 1 ? [`${link.link.name}:`] : [];
      for await (const entry of link.history(table, key)) {
        terminal.list("entries", { link: link.link.name, ...entry });
        terminal.say(...heading, ...entryLines(entry));
        heading = [];
        found = true;
      }
    }
    if (!found)
      terminal.say(`Nothing is kept for that ${key === undefined ? "table" : "key"}. ${await why(links, table)}`);
    return { ok: true, document: found ? {} : { entries: [] } };
  });
}

async function why(links: readonly LinkOperations[], table: string): Promise<string> {
  if (links.every(({ link }) => link.twoWay))
    return "A two-way link keeps conflicts and removed rows, but not ordinary changes.";
  const kept = await Promise.all(links.map((link) => link.keepsHistory(table)));
  return kept.every(Boolean)
    ? "Its history is on, and no change has arrived since then. Rows that a load copies are not changes."
    : 'Ordinary changes are kept only with "history": true, under trigger or log capture and with no `where`.';
}

function entryLines(entry: HistoryEntry): string[] {
  const { at, kind, key, column, user, detail, row } = entry;
  const values = kind === "insert" ? [entry.new] : kind === "delete" ? [entry.old] : [entry.old, entry.new];
  const change = column === undefined ? "" : `  ${column}: ${values.map(quoted).join(" -> ")}`;
  const cells = Object.entries(row ?? {}).map(([name, value]) => `${name}: ${quoted(value)}`);
  return [
    `${at}  ${kind.padEnd("conflict".length)}  key ${key}${change}${user ? `  by ${user}` : ""}`,
    ...indent([detail ?? "", cells.join(", ")].filter(Boolean)),
  ];
}
