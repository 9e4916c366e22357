/** The links that a database has been set up for, by this config or any other. */
import { collect } from "../../model/chunks.ts";
import type { Link } from "../../model/link.ts";
import type { TableName } from "../../model/names.ts";
import { LEDGER, NOTES } from "../../model/own-tables.ts";
import type { Definition } from "../protocol/definition.ts";
import { digest } from "../protocol/digest.ts";
import { deserialise } from "../protocol/format.ts";
import type { Ledger } from "../replica/ledger.ts";
import { hasTable, ownProjection } from "../replica/own-tables.ts";
import { readerName } from "../replica/readers.ts";
import { storedDefinitions } from "../store/definition.ts";
import type { Findings } from "./findings.ts";
import type { Site } from "./site.ts";

export interface InstalledLink {
  /** The digest of its id, which is all that a source knew of it in format 1. */
  readonly hash: string;
  readonly id?: string;
  /** Where the database is its source, and where it is its target. */
  readonly reads?: Definition;
  readonly writes?: Definition;
  /** By name: a target's or, at a hub, that of the branch's edits. */
  readonly ledgers: ReadonlyMap<string, Ledger>;
}

const linkOf = (ledgerName: string): string => ledgerName.split(":").slice(0, 3).join(":");

/** As `uninstall` takes it. */
export const nameOf = ({ id, hash }: Pick<InstalledLink, "id" | "hash">): string =>
  id?.replaceAll(":", ".") ?? `unnamed-${hash}`;

export async function installedLinks({ database, catalog }: Site): Promise<InstalledLink[]> {
  if (!hasTable(catalog, NOTES)) return [];
  const [sources, targets, rows] = await database.readCommitted(
    async (reader) =>
      [
        new Map(await collect(storedDefinitions(database, "source").pages(reader))),
        new Map(await collect(storedDefinitions(database, "target").pages(reader))),
        hasTable(catalog, LEDGER) ? await collect(reader.scan(ownProjection(database, LEDGER))) : [],
      ] as const,
  );
  const ledgers = rows.map(
    ([name, , , state]) => [String(name), deserialise<Ledger>(String(state), "ledger")] as const,
  );
  const ids = new Map(ledgers.map(([name]) => [digest(linkOf(name)), linkOf(name)]));
  return [...new Set([...sources.keys(), ...targets.keys(), ...ids.keys()])].map((hash) => ({
    hash,
    id: ids.get(hash) ?? sources.get(hash)?.link,
    reads: sources.get(hash),
    writes: targets.get(hash),
    ledgers: new Map(ledgers.filter(([name]) => linkOf(name) === ids.get(hash))),
  }));
}

/** The tables that links other than these readers track. Undefined if the database cannot say. */
export async function trackedByOthers(site: Site, ours: readonly string[]): Promise<TableName[] | undefined> {
  if (!hasTable(site.catalog, NOTES)) return undefined;
  const others = (await site.listedReaders()).filter((reader) => !ours.includes(reader));
  const installed = others.length > 0 ? await installedLinks(site) : [];
  const tables = others.map((reader) => {
    const source = installed.find(({ hash }) => hash === reader)?.reads;
    if (source) return source.tables.map(({ name }) => name);
    return installed.find(({ id }) => id && readerName(id, "up") === reader)?.writes?.targets;
  });
  return tables.every((some) => some !== undefined) ? tables.flat() : undefined;
}

/** Notes each link that the config does not have. Another config may, so `setup` never removes one unasked. */
export async function departedLinks(links: readonly Link[], findings: Findings): Promise<string[]> {
  if (findings.problems.length > 0) return [];
  const found = new Map<string, { id?: string; sites: string[] }>();
  for (const site of findings.sites.values()) {
    for (const { hash, id } of site ? await installedLinks(site) : []) {
      if (!site || links.some((link) => digest(link.id) === hash)) continue;
      found.set(hash, { id: id ?? found.get(hash)?.id, sites: [...(found.get(hash)?.sites ?? []), site.name] });
    }
  }
  return [...found].map(([hash, { id, sites }]) => {
    const name = nameOf({ id, hash });
    findings.notes.push(
      `The link ${name} is set up in ${sites.join(" and ")}, but is not in this config. Unless another config runs it, \`rowferry uninstall ${name}\` removes its triggers and tracking.`,
    );
    return name;
  });
}
