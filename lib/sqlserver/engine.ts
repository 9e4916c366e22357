/** What SQL Server and Azure SQL can do. Importing this loads no driver. */
import type { Engine } from "../model/engine.ts";

export const sqlServer: Engine = {
  name: "sqlserver",
  title: "SQL Server",
  file: false,
  defaultSchema: "dbo",
  changeTracking: true,
  procedures: true,
  rowversions: true,
  enforcesTypes: true,
  ignoresTrailingSpaces: true,
  caseFolding: "unicode",
  indexesLargeValues: false,
  declaresIdentities: true,
  updatesIdentities: false,
  cyclicCascades: false,
  truncates: true,
  costlySuspension: true,
};
