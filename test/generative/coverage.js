/** Counts what the seeds drew and what became of them, so that a run cannot pass by trying or accepting little. */

/** About one draw in six is an arrangement that the docs rule out, but a remedy leads on from nearly all of those. */
const MOST_REFUSED = 0.1;
const ENOUGH_SEEDS = 40;
const IDENTIFIERS = ["id", "label", "range", "from", "to"];
/** Their values are names, so only their presence is counted. */
const NAMED = ["name", "columnName", "parent", "only", "told"];

const optionsOf = (item, skipped = []) =>
  Object.entries(item)
    .filter(([key, value]) => value && ![...IDENTIFIERS, ...skipped].includes(key))
    .map(([key, value]) => (value === true || NAMED.includes(key) ? key : `${key}=${value}`))
    .sort();

const pairsOf = (options) => options.flatMap((one, i) => options.slice(i + 1).map((other) => `${one} + ${other}`));

/** What a case holds once its layout has dropped what no user would do, by group. */
export function featuresOf(layout, { shape }) {
  const links = layout.links.map((link) => optionsOf(link, ["name"]));
  return {
    arrangements: [shape, ...(layout.links.some(({ only }) => only) ? ["splitTables"] : [])],
    sites: layout.sites.flatMap((site) => optionsOf(site, ["name"])),
    tables: layout.tables.flatMap((table) => optionsOf(table)),
    options: links.flat(),
    pairs: links.flatMap(pairsOf),
  };
}

export class Coverage {
  outcomes = { passed: 0, refused: 0, failed: 0 };
  #seeds = 0;
  /** By group and then by name: `{ drawn, accepted }`, in seeds. */
  #groups = new Map();

  add({ outcome, features }) {
    this.#seeds++;
    this.outcomes[outcome]++;
    for (const [group, names] of Object.entries(features)) {
      if (!this.#groups.has(group)) this.#groups.set(group, new Map());
      for (const name of new Set(names)) {
        const { drawn = 0, accepted = 0 } = this.#groups.get(group).get(name) ?? {};
        this.#groups.get(group).set(name, { drawn: drawn + 1, accepted: accepted + Number(outcome !== "refused") });
      }
    }
  }

  get refusesTooMuch() {
    return this.#seeds >= ENOUGH_SEEDS && this.outcomes.refused > MOST_REFUSED * this.#seeds;
  }

  lines(everyPair) {
    const lines = ["Seeds that setup accepted / seeds drawn. A step counts where it took effect."];
    for (const [group, counts] of this.#groups) {
      const shown = [...counts]
        .sort(([a], [b]) => a.localeCompare(b))
        .map(([name, { drawn, accepted }]) => `${name} ${group === "steps" ? drawn : `${accepted}/${drawn}`}`);
      if (group !== "pairs") lines.push(`${group}: ${shown.join(", ")}`);
      else lines.push(this.#pairsLine(), ...(everyPair ? shown.map((line) => `  ${line}`) : []));
    }
    return [...lines, `setup refused ${((100 * this.outcomes.refused) / this.#seeds).toFixed(1)}% of the seeds.`];
  }

  #pairsLine() {
    const counts = this.#groups.get("pairs");
    const isOneOption = (pair) => new Set(pair.split(" + ").map((option) => option.split("=")[0])).size === 1;
    const possible = pairsOf([...this.#groups.get("options").keys()].sort()).filter((pair) => !isOneOption(pair));
    const accepted = [...counts.values()].filter((count) => count.accepted > 0).length;
    return `pairs: of ${possible.length} among these options, ${counts.size} were drawn and ${accepted} accepted.`;
  }
}
