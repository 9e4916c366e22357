/** Makes a failing case smaller for as long as it fails in the same way. */
import { runCase } from "./run.js";

/** What a site, table, link or step cannot do without. */
const ESSENTIAL = ["id", "from", "to", "kind", "n", "site", "table", "row", "other"];
const PARTS = ["links", "sites", "tables"];

const optionsOf = (item, list) =>
  Object.keys(item).filter((key) => !ESSENTIAL.includes(key) && !(key === "name" && list === "sites"));

function without(drawn, list, i, keys) {
  const item = drawn[list][i];
  if (!keys.some((key) => item?.[key])) return undefined;
  const rest = Object.entries(item).filter(([key]) => !keys.includes(key));
  return { ...drawn, [list]: drawn[list].with(i, Object.fromEntries(rest)) };
}

/** Edits of a case, the boldest first. Each takes the case as it has become, and gives a smaller one or nothing. */
function* cuts(drawn) {
  for (const list of PARTS) {
    for (let i = drawn[list].length - 1; i >= 0; i--) {
      yield (now) => now[list].length > 1 && { ...now, [list]: now[list].toSpliced(i, 1) };
    }
  }
  for (const size of [4, 1]) {
    for (const list of ["steps", "rows"]) {
      for (let end = drawn[list].length; end >= size; end -= size) {
        yield (now) => now[list].length >= end && { ...now, [list]: now[list].toSpliced(end - size, size) };
      }
    }
  }
  yield ({ smallPages, ...rest }) => smallPages && rest;
  yield ({ uninstalls, ...rest }) => uninstalls && rest;
  for (const list of [...PARTS, "steps", "rows"]) {
    for (const [i, item] of drawn[list].entries()) {
      const options = optionsOf(item, list);
      if (options.length > 2) yield (now) => without(now, list, i, options);
      for (const key of options) yield (now) => without(now, list, i, [key]);
    }
  }
}

export async function shrink(failure, setting) {
  const { drawn } = failure;
  const begun = drawn.steps.findIndex(({ n }) => n === failure.reached) + 1;
  let [smallest, result] = [{ ...drawn, steps: drawn.steps.slice(0, begun) }, failure];
  for (let last; last !== smallest; ) {
    last = smallest;
    for (const cut of cuts(last)) {
      const smaller = cut(smallest);
      const tried = smaller && (await runCase(smaller, setting));
      if (tried?.kind === failure.kind) [smallest, result] = [smaller, tried];
    }
  }
  return result;
}

export function describe(seed, { script, outcome, checker, message }) {
  const verdict = checker ? `fails the checker "${checker}"` : `is ${outcome}`;
  return [...script, `Seed ${seed} ${verdict}${message ? `: ${message}` : "."}`, ""].join("\n");
}
