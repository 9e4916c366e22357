/** The oracle's checks of what rowferry stores: nothing outlives its rows, and no site learns of rows outside its slice. */
import { must } from "./failure.js";
import { isGenerated, nameOf } from "./layout.js";

/** A collection may have this many entries that are about a link or a table, and not about a row. */
const FIXED_ENTRIES = 6;
/** A source gains one of these for each capture, whatever its rows. */
const RESTORE_MARKERS = /^marks /;

/**
 * `links` are those still installed. Notes may be about their rows, unless those are `longGone`, and about rows that
 * are set aside.
 */
export async function leftovers(world, links, longGone = new Set()) {
  const { layout, ledger } = world;
  for (const site of layout.sites) {
    const own = layout.pairs.filter(({ link, from, to }) => links.includes(link) && (from === site || to === site));
    const carried = own.flatMap(({ link }) => layout.tablesOf(link)).map(({ id }) => id);
    const kept = (await world.own(site, "kept", "row_values")).map((row) => row.get("row_values"));
    const isNeeded = (tag) =>
      (carried.includes(ledger.rows.get(tag).table) && !longGone.has(tag)) ||
      kept.some((text) => text?.includes(`"${tag}"`));
    // A table that is away keeps its id map, for when it returns.
    const isMapped = (table) =>
      layout.away.has(table) && own.some(({ link }) => layout.mapsIds(link, layout.table(table)));
    const versions = ledger.touches
      .filter(({ tag, table, row }) => row && (isNeeded(tag) || isMapped(table)))
      .map(({ tag, row }) => `${tag} ${row.key}`);
    const most = new Set(versions).size + kept.length + FIXED_ENTRIES;

    const notes = await world.own(site, "notes", "shelf, body");
    for (const note of notes) {
      const values = [...(note.get("body")?.matchAll(/"([rv]\d+\w*)"/g) ?? [])].map(([, value]) => value);
      const stale = values.find((value) => ledger.entered.has(value) && !isNeeded(ledger.entered.get(value).tag));
      must(
        !stale,
        "leftovers",
        `${site.label} still has ${stale} in the notes "${note.get("shelf")}", which no link needs.`,
      );
    }
    const shelves = notes.map((note) => note.get("shelf")).filter((shelf) => !RESTORE_MARKERS.test(shelf));
    const scans = (await world.own(site, "seen", "scan")).map((row) => `seen ${row.get("scan")}`);
    const names = [...shelves, ...scans];
    for (const name of new Set(names)) {
      const count = names.filter((other) => other === name).length;
      must(count <= most, "leftovers", `${site.label} has ${count} entries in "${name}", where ${most} would do.`);
    }
  }
}

/** What is stored for a branch, or for a target behind an agent, names only rows that were in its slice at some time. */
export function leaks(world) {
  const { layout, ledger, product } = world;
  for (const pair of layout.pairs.filter(({ link, to }) => link.where && (link.twoWay || to.agent))) {
    const wanted = layout.wanted(pair);
    const given = new Set(
      ledger.touches.filter(({ site, row }) => site === pair.to || row?.site === wanted).map(({ tag }) => tag),
    );
    // A follower may have been in the slice with any parent that it had.
    for (const tag of layout.follows ? given : [])
      for (const [other, { parents }] of ledger.rows) if (parents.has(tag)) given.add(other);
    const versions = ledger.touches.flatMap(({ row }) => row ?? []);
    const known = new Set(
      versions
        .filter(({ tag }) => given.has(tag))
        .flatMap(Object.values)
        .map((value) => `${value}`.toUpperCase()),
    );
    // A reference shows its parent's key, whatever that becomes.
    const parents = new Set([...given].flatMap((tag) => [...ledger.rows.get(tag).parents]));
    for (const { tag, id } of versions) if (parents.has(tag)) known.add(id.toUpperCase());
    const hasTextKey = (table) => !isGenerated(table) && table.key !== "integer";
    const secrets = versions
      .flatMap((row) => [row.tag, ...(hasTextKey(layout.table(row.table)) ? [row.id] : [])])
      .filter((value) => !known.has(value.toUpperCase()));
    for (const { name, text } of secrets.length > 0 ? product.blobs(pair) : []) {
      const leaked = secrets.find((value) => text.includes(`"${value}"`));
      must(!leaked, "leak", `${nameOf(pair)} never had the row of ${leaked} in its slice, and names it in ${name}.`);
    }
  }
}
