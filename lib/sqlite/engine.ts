/** What SQLite can do. Importing this loads no driver. */
import type { Engine } from "../model/engine.ts";

export const sqlite: Engine = {
  name: "sqlite",
  title: "SQLite",
  file: true,
  changeTracking: false,
  procedures: false,
  rowversions: false,
  enforcesTypes: false,
  ignoresTrailingSpaces: false,
  caseFolding: "ascii",
  indexesLargeValues: true,
  declaresIdentities: false,
  updatesIdentities: true,
  cyclicCascades: true,
  truncates: false,
  costlySuspension: false,
};
