/** An ending, indexed for the oracle's questions. */
import { fieldOf, HUB } from "./schema.js";

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

const tagOf = ({ loser, base, winner, current }) => (loser ?? base ?? winner ?? current)?.tag;

export class Evidence {
  #rows;
  #listed;

  constructor(ending) {
    this.ending = ending;
    /** Each row's entries, oldest first. */
    this.stories = groupBy(ending.entries, ({ tag }) => tag);
    /** For each value, the entry and the field that it was written to. */
    this.writes = new Map();
    for (const entry of ending.entries)
      for (const [field, value] of Object.entries(entry.wrote)) this.writes.set(value, { entry, field });
    this.seen = new Set(ending.entries.flatMap(({ saw }) => Object.values(saw)));
    this.#rows = new Map(Object.entries(ending.rows).map(([site, rows]) => [site, groupBy(rows, ({ tag }) => tag)]));
    this.#listed = groupBy(ending.listed, tagOf);
  }

  /** More than one if the row has been doubled. */
  rowsAt(site, tag) {
    return this.#rows.get(site).get(tag) ?? [];
  }

  isAtHub(tag) {
    return this.rowsAt(HUB, tag).length > 0;
  }

  /** The tags of a row's ancestors at a site and then their store, nearest first. */
  placesAt(site, { place }) {
    const [parent] = this.rowsAt(site, place);
    return place === undefined ? [] : [place, ...(parent ? this.placesAt(site, parent) : [])];
  }

  /** Whether some committed write put the row, or one of its parents, in this store. */
  wasEverIn(tag, store) {
    const places = (this.stories.get(tag) ?? []).map(({ place }) => place).filter(Boolean);
    return places.length === 0 ? this.stories.has(tag) : places.some((p) => p === store || this.wasEverIn(p, store));
  }

  conflictsOf(tag) {
    return (this.#listed.get(tag) ?? []).filter(({ kind }) => kind === "conflict");
  }

  /** Whether a conflict has this very value among the columns that lost. */
  isLoser(tag, field, value) {
    return this.conflictsOf(tag).some(({ loser, columns = Object.keys(loser ?? {}) }) =>
      columns.some((column) => fieldOf(column) === field && loser?.[column] === value),
    );
  }

  lostDeletesOf(tag) {
    return this.conflictsOf(tag).filter(({ loser }) => loser === null);
  }

  /** The branches that list the row as held. */
  holdersOf(tag) {
    return (this.#listed.get(tag) ?? []).filter(({ kind }) => kind === "held").map(({ site }) => site);
  }

  /** Whether a branch holds the row in another place than the hub has it in. */
  isAstray(site, tag) {
    return this.holdersOf(tag).includes(site) && this.rowsAt(site, tag)[0]?.place !== this.rowsAt(HUB, tag)[0]?.place;
  }

  /** Each held row's tag and branch. */
  get held() {
    return this.ending.listed.filter(({ kind }) => kind === "held").map((item) => ({ ...item, tag: tagOf(item) }));
  }
}
