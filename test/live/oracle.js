/** Judges an ending by the ledger. It shares no code with lib/, and each excuse covers only the row that it names. */
import { Evidence, groupBy } from "./evidence.js";
import { BRANCHES, HUB, REFUSED, SITES } from "./schema.js";

const storeOf = (site) => String(SITES.indexOf(site));

/** Each yields a tag, or undefined, and what is wrong. */
const CHECKS = {
  /** A value is present, was seen by whoever replaced or deleted it, is held, or is a recorded loser. */
  *lost(evidence) {
    for (const [value, { entry, field }] of evidence.writes) {
      const { tag, site } = entry;
      if (evidence.seen.has(value) || evidence.ending.dropped.has(field)) continue;
      const isAt = (site) => evidence.rowsAt(site, tag).some(({ values }) => values[field] === value);
      if (isAt(HUB) || evidence.holdersOf(tag).some(isAt) || evidence.isLoser(tag, field, value)) continue;
      yield [tag, `${site} wrote ${value} to ${field}, and it is neither present, superseded, held nor a loser`];
    }
  },

  /** A value is only ever in the row and the column that it was written to. */
  *misplaced({ ending, writes }) {
    const readings = [
      ...ending.entries.map(({ site, tag, saw }) => [site, tag, saw]),
      ...SITES.flatMap((site) => ending.rows[site].map(({ tag, values }) => [site, tag, values])),
    ];
    for (const [site, tag, values] of readings)
      for (const [field, value] of Object.entries(values)) {
        const write = writes.get(value);
        if (value === null || (write?.entry.tag === tag && write.field === field)) continue;
        const origin = write ? `was written to ${write.field} of ${write.entry.tag}` : "nobody wrote";
        yield [tag, `${site} had ${value} in ${field}, which ${origin}`];
      }
  },

  /** A deleted row is met again only if that delete, or that of an ancestor which took the row along, has lost. */
  *returned(evidence) {
    for (const [tag, story] of evidence.stories)
      for (const [i, { op, site, at, ancestors }] of story.entries()) {
        if (op !== "delete" || mayBeDoubled(evidence, tag)) continue;
        if (!evidence.isAtHub(tag) && !story.slice(i + 1).some((later) => later.site === site)) continue;
        // A branch's delete that reaches the hub becomes the hub's.
        const isThisDelete = (conflict) => [site, HUB].includes(conflict.site) && Date.parse(conflict.at) >= at;
        if ([tag, ...ancestors].some((tag) => evidence.lostDeletesOf(tag).some(isThisDelete))) continue;
        yield [tag, `${site} deleted it, and it came back with no conflict`];
      }
  },

  /** A row that was deleted only with its parent is gone only if the parent is, or if a conflict has a copy of it. */
  *family(evidence) {
    for (const [tag, story] of evidence.stories) {
      const deletes = story.filter(({ op }) => op === "delete");
      const parents = deletes.map(({ ancestors }) => ancestors.at(-1));
      if (parents.length === 0 || evidence.isAtHub(tag) || !parents.every((tag) => evidence.isAtHub(tag))) continue;
      // Only the deleter knew the row as that parent's, unless the hub had sent it so on the link where the delete lost.
      const links = parents.flatMap((tag) => evidence.lostDeletesOf(tag)).map(({ link }) => link.split(".").at(-1));
      const wasSentTo = (site) => deletes.some(({ saw }) => evidence.ending.journals[site].sent.has(saw.moved));
      if (!(links.length > 0 ? links : BRANCHES).some(wasSentTo)) continue;
      if (evidence.conflictsOf(tag).some(({ loser }) => loser) || mayBeDoubled(evidence, tag)) continue;
      yield [tag, `it was deleted only with ${parents[0]}, which stayed, and it is gone with no copy`];
    }
  },

  *doubled(evidence) {
    for (const tag of evidence.stories.keys())
      if (evidence.rowsAt(HUB, tag).length > 1 && !mayBeDoubled(evidence, tag)) yield [tag, "the hub has it twice"];
  },

  /**
   * A row is where its last move put it. Of moves that did not see each other, any may stand. An edit that wins against
   * a delete brings the row back where its branch had it, which is such a move. So is the last move that a branch sent
   * before a delete of its own that lost, since its later moves went with the row.
   */
  *moved(evidence) {
    const { ending, stories, writes } = evidence;
    for (const { tag, place, values } of ending.rows[HUB]) {
      const all = stories.get(tag).filter(({ wrote }) => wrote.moved);
      const seen = new Set(all.map(({ saw }) => saw.moved));
      const rivals = all.filter(({ wrote }) => !seen.has(wrote.moved));
      const returns = evidence
        .lostDeletesOf(tag)
        .filter(({ winner, at }) => !all.some((move) => move.saw.moved === winner?.moved && move.at > Date.parse(at)))
        .flatMap(({ winner }) => writes.get(winner?.moved)?.entry ?? []);
      const lastSent = evidence
        .lostDeletesOf(tag)
        .flatMap(({ site, base }) => all.filter((move) => move.site === site && move.wrote.moved === base?.moved))
        .filter(({ site, wrote }) => site !== HUB && !all.some((m) => m.site !== site && m.saw.moved === wrote.moved));
      rivals.push(...new Set([...returns, ...lastSent].filter((move) => !rivals.includes(move))));
      const moves = [writes.get(values.moved)?.entry, ...(rivals.length > 1 || seen.has(values.moved) ? rivals : [])];
      if (!moves.some((move) => move?.place === place)) yield [tag, `it is in ${place}, where no last move put it`];
    }
  },

  /** Every change counts, unless the row has met a delete in a conflict, or is held. */
  *counter(evidence) {
    for (const { tag, count } of evidence.ending.rows[HUB]) {
      if (count === undefined || evidence.holdersOf(tag).length > 0) continue;
      const story = evidence.stories.get(tag);
      const wasDeleted = story.some(({ op }) => op === "delete");
      if (wasDeleted && evidence.conflictsOf(tag).some(({ loser, winner }) => !loser || !winner)) continue;
      const sum = story.reduce((sum, { added = 0 }) => sum + added, 0);
      if (count !== sum) yield [tag, `its counter is ${count}, and the changes add up to ${sum}`];
    }
  },

  /** A held row that is elsewhere at the hub may have lost its lines to another slice. */
  *total(evidence) {
    const { ending } = evidence;
    for (const site of SITES) {
      const lines = groupBy(ending.rows[site], ({ place }) => place);
      for (const row of ending.rows[site]) {
        const { tag, total } = row;
        if ([tag, ...evidence.placesAt(site, row)].some((tag) => evidence.isAstray(site, tag))) continue;
        const sum = (lines.get(tag) ?? []).reduce((sum, { amount }) => sum + amount, 0);
        if (total !== undefined && total !== sum) yield [tag, `at ${site} its total is ${total}, and its lines ${sum}`];
      }
    }
  },

  /** A branch has exactly its slice, but for what it holds, and the descendants of a held row that is elsewhere. */
  *slice(evidence) {
    const textOf = (rows) => rows.map((row) => JSON.stringify(row)).sort();
    for (const site of BRANCHES) {
      const isHeld = (tag) => evidence.holdersOf(tag).includes(site);
      const isInSlice = (row) => [storeOf(site), undefined].includes(row.store ?? evidence.placesAt(HUB, row).at(-1));
      for (const tag of evidence.stories.keys()) {
        const [has, hubHas] = [evidence.rowsAt(site, tag), evidence.rowsAt(HUB, tag)];
        const [actual, expected] = [textOf(has), textOf(hubHas.filter(isInSlice))];
        if (actual.join() === expected.join() || isHeld(tag)) continue;
        const ancestors = [
          ...has.map((row) => evidence.placesAt(site, row)),
          ...hubHas.map((row) => evidence.placesAt(HUB, row)),
        ];
        if (ancestors.flat().some((tag) => evidence.isAstray(site, tag))) continue;
        yield [tag, `${site} has [${actual}], and its slice [${expected}]`];
      }
    }
  },

  /** A row is held only if it, or an ancestor, has a refused note, or is outside the slice and new to the hub. */
  *held(evidence) {
    for (const { tag, site, table, key, cause } of evidence.held) {
      const wasDeleted = (tag) =>
        evidence.stories.get(tag).some((entry) => entry.op === "delete" && entry.site !== site);
      const isNew = (tag) =>
        !evidence.isAtHub(tag) && (wasDeleted(tag) || !evidence.ending.journals[site].sent.has(tag));
      const isOutside = ({ place }) => /^\d$/.test(place) && place !== storeOf(site);
      const isRefused = (row) => row.values.note?.startsWith(REFUSED) || (isOutside(row) && isNew(row.tag));
      const family = evidence.rowsAt(site, tag).flatMap((row) => [tag, ...evidence.placesAt(site, row)]);
      if (family.flatMap((tag) => evidence.rowsAt(site, tag)).some(isRefused)) continue;
      yield [tag, `${site} holds ${table} ${key}, which breaks no rule of the hub's: ${cause}`];
    }
    for (const { kind, link, table, key, cause } of evidence.ending.listed)
      if (kind === "parked") yield [undefined, `${link} has parked ${table} ${key}: ${cause}`];
  },

  /** A journal has nothing of a row that was never in the slice, and names no key that the branch was not given. */
  *leak(evidence) {
    const { entries, journals, mapped } = evidence.ending;
    const keyOf = ({ table, key }) => `${table} ${key}`;
    const hubKeyed = entries.filter(({ site, key }) => site === HUB || !mapped || !/^\d+$/.test(key));
    const tags = new Map([
      ...hubKeyed.map((entry) => [keyOf(entry), entry.tag]),
      ...BRANCHES.flatMap((site) => [...journals[site].given].filter(([, tag]) => tag)),
    ]);
    for (const site of BRANCHES) {
      const { words, given, named } = journals[site];
      for (const word of words) {
        const tag = evidence.writes.get(word)?.entry.tag ?? word;
        if (evidence.stories.has(tag) && !evidence.wasEverIn(tag, storeOf(site)))
          yield [tag, `${site}'s journal has ${word}, and the row was never in its slice`];
      }
      const own = new Set(hubKeyed.filter((entry) => entry.site === site).map(keyOf));
      // A capture that is killed may have noted a row of the slice as given, and never have published it.
      const wasDue = (key) =>
        evidence.wasEverIn(tags.get(key), storeOf(site)) &&
        (/ (\d),/.exec(key)?.[1] ?? storeOf(site)) === storeOf(site);
      const isProvisional = (key) => / (-|new:)/.test(key);
      for (const key of named)
        if (!given.has(key) && !own.has(key) && !isProvisional(key) && !wasDue(key))
          yield [undefined, `${site}'s journal names ${key}, which it was never given`];
    }
  },

  *application({ ending }) {
    for (const { site, at, message } of ending.failures)
      yield [undefined, `a write at ${site} failed at ${new Date(at).toISOString()}: ${message}`];
  },

  /** Nothing in the scenario needs a person. */
  *running({ ending }) {
    if (ending.unsettled) yield [undefined, ending.unsettled];
    for (const { site, type, link, problem, code } of ending.events) {
      if (type === "blocked") yield [undefined, `${link} blocked at ${site}: ${problem.cause}`];
      if (type === "exited") yield [undefined, `\`run\` exited with ${code} at ${site}`];
    }
  },
};

/**
 * A changed key is a delete and an insert. A report and its remarks may be under two keys if an edit won against the
 * hub's delete.
 */
function mayBeDoubled(evidence, tag) {
  const [{ table, place }, ...later] = evidence.stories.get(tag);
  if (table === "remark") return mayBeDoubled(evidence, place);
  if (table !== "report" || !later.some(({ place }) => place)) return false;
  return evidence.lostDeletesOf(tag).some(({ site }) => site === HUB);
}

/** The faults of an ending, each with its check, and with the tag of the row if it concerns one. */
export function judge(ending) {
  const evidence = new Evidence(ending);
  return Object.entries(CHECKS).flatMap(([check, find]) =>
    Array.from(find(evidence), ([tag, message]) => ({ check, tag, message })),
  );
}
