// Drives every method of the SQL Server adapter with no server behind it. With TSQL_BATCHES set, the SQL is written to
// that file, which .ci/check-tsql puts through Microsoft's parser.

import { writeFileSync } from "node:fs";
import { afterAll, beforeEach, expect, test } from "vitest";
import { collect } from "../../lib/model/chunks.ts";
import { PORTABLE_DEFAULTS } from "../../lib/model/details.ts";
import { formatName } from "../../lib/model/names.ts";
import * as own from "../../lib/model/own-tables.ts";
import { sqlite } from "../../lib/sqlite/engine.ts";
import { openSqlServer } from "../../lib/sqlserver/database.ts";
import { sqlServer } from "../../lib/sqlserver/engine.ts";
import { withGuard } from "../../lib/sqlserver/trigger-guard.ts";
import { recordDriver } from "./recording-driver.ts";
import { foreignKey, ID, odd, rowOf, TABLE, TEXT_KEY, VIEWS } from "./tables.ts";

const driver = recordDriver();
const methods = new Set<string>();
const INTERNAL = ["constructor", "admit", "insertStaged", "updateDiffering", "soleReader"];
const called = new Set<string>();

/** Notes the methods that an object has, and those that get used. */
function watched(object) {
  for (let level = object; level !== Object.prototype; level = Object.getPrototypeOf(level)) {
    for (const name of Object.getOwnPropertyNames(level)) {
      if (!INTERNAL.includes(name) && typeof level[name] === "function") methods.add(name);
    }
  }
  return new Proxy(object, {
    get: (_, name: string) => (called.add(name) && methods.has(name) ? object[name].bind(object) : object[name]),
  });
}

const adapter = openSqlServer("Server=localhost;User Id=nobody;Password=unused");
const database = watched({ ...adapter, installer: watched(adapter.installer) });
const read = (work, options) => database.read((snapshot) => work(watched(snapshot)), options);
const write = (work, options) => database.write((transaction) => work(watched(transaction)), options);
const sent = () => [...driver.batches].join("\n");
const { schema, name } = TABLE.name;
const TRACKED = VIEWS.flatMap((projection) =>
  ["changeTracking", "trigger"].map((method) => ({ projection, method, since: 3 })),
);
const TRIGGER = [`rowferry_${"0".repeat(12)}_${"0".repeat(12)}`, schema, name, false, 1, new Date(0)];

beforeEach(() => {
  driver.answers = [];
  driver.rows = [];
});
afterAll(() => {
  if (process.env.TSQL_BATCHES) writeFileSync(process.env.TSQL_BATCHES, JSON.stringify([...driver.batches]));
});

test("the catalog", async () => {
  await database.describe();
  await database.recheckCatalog(true);
  await database.recheckCatalog();
  await database.procedure(TABLE.name);
  await database.views();
  driver.answers = [[/EngineEdition/, [[[]], ...Array(9).fill([])]]];
  const inventory = await database.installer.inventory();
  expect(database.installer.script({ differences: [], source: inventory, target: inventory })).toBe("");
  await database.installer.grantableIn(`SELECT * FROM [a]]'b].c JOIN d ON 1 = 1`);
  await read((snapshot) => snapshot.catalog([TABLE.name, TABLE.name]));
  await write((transaction) => transaction.foresee([TABLE.name]).then(() => transaction.catalog([])));
  await database.readCommitted((reader) => watched(reader).catalog([]));
  await read((snapshot) => snapshot.estimateRows({ table: TABLE }));
  await read((snapshot) => snapshot.countRows({ table: TABLE, key: [], columns: [] }));
  expect(sent()).toContain("sys.columns");
});

test("scans and lookups", async () => {
  driver.answers = [[/MIN_ACTIVE_ROWVERSION/, [[[Buffer.alloc(8)]]]]];
  for (const projection of VIEWS) {
    for (const key of [rowOf(projection.key, true), rowOf(projection.key, false)]) {
      const ranges = [{}, { after: key, limit: 9 }, { from: key, through: key, descending: true, unseenBy: odd("s") }];
      for (const range of ranges)
        await read((snapshot) => collect(snapshot.scan(projection, range)), { rowversions: true });
      await read((snapshot) => collect(snapshot.lookup(projection, [key])));
      await read((snapshot) => snapshot.boundaries(projection, { after: key, limit: 9 }, 3));
      await read((snapshot) => snapshot.hashRanges(projection, key, [key, key, undefined]));
      await write((transaction) => collect(transaction.lookup(projection, [key, key], { lock: true })));
    }
  }
  expect(sent()).toContain("UPDLOCK");
});

test("capture, by both methods", async () => {
  driver.answers = [[/CHANGE_TRACKING_CURRENT_VERSION/, [[[9]], [[schema, name, 1, "1"]]]]];
  await read(async (snapshot) => {
    await snapshot.foreseeReads(() => collect(snapshot.lookup(VIEWS[0], [rowOf(VIEWS[0].key, true)])));
    await snapshot.trackingStats(TRACKED);
    await snapshot.trackingStats(Array(17).fill(TRACKED[1]));
    for (const table of TRACKED) {
      for (const method of ["changes", "respelled", "audit"]) await collect(snapshot[method](table));
      await snapshot.rekeyed(table);
      for (const method of ["insertedAt", "changeStamps"])
        await snapshot[method](table, [rowOf(table.projection.key, true)]);
    }
    await snapshot.writeRestoreMarker(VIEWS[0], rowOf(TABLE.columns, true));
  });
  driver.answers = [[/SELECT pruned/, [[[2]]]]];
  for (const method of ["changeTracking", "trigger"]) await database.latestVersion(method);
  await database.stampLog(1);
  await database.pruneLog(2, 3);
  expect(sent()).toMatch(/COUNT_BIG.*CHANGETABLE/);
});

test("a user's log", async () => {
  driver.columns = ["id", "table", "key", "column", "value", "old", "user", "at"].map((name) => ({
    name,
    type: { declaration: { id: "bigint", at: "datetime" }[name] ?? "nvarchar" },
  }));
  await read(async (snapshot) => {
    const log = watched(await snapshot.log("SELECT * FROM dbo.UpdateLog -- the user's comment"));
    await log.bounds();
    await log.count([
      [1, 2],
      [4, 5],
    ]);
    for (const order of ["id", "row"]) await collect(log.entries(1, 2, order));
  });
  expect(sent()).toContain("BETWEEN");
});

test("writes, of one row and of several", async () => {
  for (const projection of VIEWS) {
    for (const fills of [[true], [true, true], [false, false]]) {
      const rows = (columns) => fills.map((filled) => rowOf(columns, filled));
      await write(async (transaction) => {
        await transaction.upsert(projection, rows(projection.columns));
        await transaction.insert(projection, rows(projection.columns));
        await transaction.update(projection, rows([...projection.key, ...projection.columns]));
        await transaction.delete(projection, rows(projection.key));
        await transaction.markSeen(projection, "scan", rows(projection.key));
        await transaction.forgetSeen("scan");
      });
    }
  }
  expect(sent()).toContain("IDENTITY_INSERT");
});

test("slices that follow parents", async () => {
  const names = [TEXT_KEY.name];
  const reference = { columns: names, parentColumns: names };
  const own = { sql: "1 = @to", parameters: { to: 1 }, orSeen: { scans: ["given", "leaving"], key: [ID] } };
  const where = { ...own, parent: { ...reference, table: TABLE.name, where: own, orMissing: true } };
  const movedBy = TABLE.columns.filter(({ type }) => !/^(n?text|image)$/.test(type.native));
  driver.answers = [[/snapshot_isolation_state/, [[[1, 1, 1, 1]], [], [], []]]];
  for (const table of TRACKED) {
    const parent = { ...table, movedBy };
    const projection = { ...table.projection, where };
    await read((snapshot) => collect(snapshot.changes({ ...table, projection, follows: { ...reference, parent } })));
    const { steps } = await database.installer.plan({
      tracked: [parent],
      newTables: [],
      newColumns: [],
      widerColumns: [],
    });
    for (const step of steps) await database.installer.run(step);
  }
  driver.rows = [[/ WHERE scan = /, [[1]]]];
  for (const projection of VIEWS) {
    const keys = [rowOf(projection.key, true)];
    await write((transaction) => transaction.moveSeen("given", "leaving", [projection, keys]));
    await write((transaction) => transaction.addSeen(projection, "given", keys));
    await read((snapshot) => snapshot.seenAmong(projection, "given", keys));
  }
  for (const words of ["TRACK_COLUMNS_UPDATED", "IS_COLUMN_IN_MASK", " EXCEPT ", "SET scan = "])
    expect(sent()).toContain(words);
});

test("locks, savepoints and foreign keys", async () => {
  const keys = [foreignKey(), foreignKey({ untrusted: true })];
  await write(
    async (transaction) => {
      await transaction.attempt(() => transaction.insert(VIEWS[1], [["not a number"]]));
      await transaction.resume(await transaction.suspend(keys));
      await transaction.replay({
        replay: {
          sql: "WITH x AS (SELECT 1 AS n FROM inserted) UPDATE sale SET total = (SELECT SUM(n) FROM x)",
          columns: [],
        },
        columns: TABLE.columns.slice(0, 2),
        computed: [{ ...TABLE.columns[0], name: odd("computed"), expression: "(1 + 1)" }],
        changes: [[undefined, [null, null]]],
      });
      await transaction.withoutTriggers([{ table: TABLE.name, name: odd("trigger") }], async () => {});
      await transaction.orphans(keys[0], VIEWS[0], 5);
    },
    { lock: odd("lock"), unchecked: true },
  );
  expect(sent()).toContain("ROLLBACK TRANSACTION");
});

test("guard lines", async () => {
  const bare = "CREATE TRIGGER old ON older AFTER INSERT AS BEGIN IF @@ROWCOUNT = 0 RETURN UPDATE sale SET n = 1 END";
  const listing = (sql) => [/crypt_properties/, [[[schema, name, odd("trigger"), sql, true, 0]]]];
  driver.answers = [listing(bare)];
  const skippedTriggers = [{ table: formatName(TABLE.name), name: odd("trigger") }];
  const { steps } = await database.installer.plan({
    tracked: [],
    newTables: [],
    newColumns: [],
    widerColumns: [],
    skippedTriggers,
  });
  for (const step of steps) await database.installer.run(step);
  driver.answers = [[/^SELECT OBJECT_ID/, [[[7, withGuard(bare)]]]]];
  await write((transaction) =>
    transaction.withoutTriggers([{ table: TABLE.name, name: odd("trigger") }], async () => {}),
  );
  expect(sent()).toContain("SESSION_CONTEXT");
  expect(sent()).toContain("',7,'");
});

test("ids and procedures", async () => {
  const parameters = TABLE.columns.map((column, i) => ({ ...column, name: `parameter${i}` }));
  const [output, input] = parameters;
  driver.answers = [
    [/SELECT @id/, [[[1]], [[2]]]],
    [/increment_value/, [[[0]], [["1", "1", "1", "1"]]]],
  ];
  await write(async (transaction) => {
    await transaction.nextIdentity(TABLE);
    await transaction.reserveIds(TABLE, 9n);
    await transaction.call({ table: TABLE, columns: parameters, key: [] }, [rowOf(parameters, true)]);
    await transaction.call({ table: TABLE, columns: [], key: [] }, [[]]);
    for (const columns of [[], [input], [output], [input, output]]) {
      await transaction.drawIds({ ...TABLE, columns }, TABLE.name, 2);
    }
  });
  expect(sent()).toContain("OUTPUT");
});

test("setup", async () => {
  const ownTables = Object.values(own).filter((value) => value.columns);
  const fromSqlite = TABLE.columns.map((column) => ({
    ...column,
    type: database.types.typeFor(column.type, sqlite, true),
  }));
  const changes = TABLE.columns.map((column) => ({ table: TABLE, column }));
  for (const foreignOwned of [[], [[schema, name, 0]]]) {
    driver.answers = [
      [/snapshot_isolation_state/, [[[0, 0, null, null, null, null]], [], [], foreignOwned, [[1]]]],
      [/sys\.masked_columns/, [[[schema, name, TEXT_KEY.name, `partial(1, "'", 0)`]]]],
      [/FROM sys\.triggers WHERE name/, [[TRIGGER]]],
    ];
    const { steps } = await database.installer.plan({
      snapshots: true,
      trackedByOthers: [],
      tracked: TRACKED.map((table) => ({ ...table, history: true })),
      newTables: [TABLE, { ...TABLE, columns: fromSqlite }, { ...TABLE, key: [] }, ...ownTables],
      newColumns: changes.map(({ column }) => ({
        table: TABLE,
        column: { ...column, defaultValue: rowOf([column], true)[0] },
      })),
      renamedColumns: [{ table: TABLE, from: odd("old"), to: odd("new") }],
      droppedForeignKeys: [foreignKey()],
      widerColumns: changes.filter(({ column }) => !column.generated),
    });
    for (const step of steps) await database.installer.run(step);
  }
  for (const words of ["ENABLE CHANGE_TRACKING", "CREATE TRIGGER", "EXECUTE AS", "NEXT VALUE FOR", "ADD MASKED"]) {
    expect(sent()).toContain(words);
  }
});

test("defaults, checks, indexes and counters", async () => {
  const sequence = {
    name: { schema, name: odd("numbers") },
    type: "int",
    start: "-5",
    step: "2",
    min: "-9",
    max: "99",
    cycles: true,
  };
  const index = { name: odd("index"), columns: [TEXT_KEY.name], descending: [TEXT_KEY.name] };
  const drawn = { column: TEXT_KEY.name, name: odd("default"), sql: "(NEXT VALUE FOR [a].[b])", sequence };
  const portable = PORTABLE_DEFAULTS.map((portable) => ({
    column: TEXT_KEY.name,
    name: odd(portable),
    sql: "",
    portable,
  }));
  const defaults = [[drawn, sqlServer], ...portable.map((given) => [given, sqlite])].map(([given, from]) => ({
    ...given,
    sql: database.types.defaultFor(given, TEXT_KEY, from),
  }));
  const condition = (sql, use) => database.types.expressionFor(sql, use, sqlServer, () => TEXT_KEY);
  const details = {
    primaryKey: { name: odd("key"), clustered: false },
    identity: { seed: "-1", step: "-2" },
    defaults,
    checks: [
      { name: odd("check"), sql: condition("(len([a])>(0) OR CONVERT([int],[a])<(-1))", "check"), untrusted: true },
    ],
    indexes: [
      { ...index, clustered: true },
      { ...index, unique: true, constraint: true },
      { ...index, include: [ID.name], filter: condition("([a] IS NOT NULL)", "filter") },
    ],
    foreignKeys: [foreignKey()],
  };
  driver.answers = [[/snapshot_isolation_state/, [[[1, 1, 1, 1]], [], [], []]]];
  const { steps } = await database.installer.plan({
    tracked: [],
    newTables: [{ ...TABLE, foreignKeys: [foreignKey()] }],
    details: new Map([[formatName(TABLE.name), details]]),
    detailChanges: [{ table: TABLE, add: details, drop: details }],
    newColumns: [],
    widerColumns: [{ table: TABLE, column: TEXT_KEY }],
  });
  for (const step of steps) await database.installer.run(step);
  await database.installer.details();

  driver.answers = [
    [/AS wanted/, [[[0, "1", "1", "1"]]]],
    [/IDENT_CURRENT/, [[], [["1", "1", "1", "1"]]]],
  ];
  for (const column of [ID, { ...TEXT_KEY, sequence: sequence.name }]) {
    await read((snapshot) => snapshot.identities([{ table: TABLE, column }]));
    await write((transaction) => transaction.advanceIdentity({ table: TABLE, column }, 7n));
  }
  await write((transaction) => transaction.createIndex(TABLE.name, index));
  for (const words of [
    "IDENTITY(-1, -2)",
    "CREATE CLUSTERED INDEX",
    ") INCLUDE (",
    "CREATE SEQUENCE",
    "@range_size = 7",
    "RESEED, 1007",
  ])
    expect(sent()).toContain(words);
  expect(sent()).not.toContain("undefined");
});

test("uninstall", async () => {
  driver.answers = [
    [/snapshot_isolation_state/, [[[1, 1, 1, 1]], [[own.OWN_SCHEMA]], [[schema, name]], []]],
    [/SELECT body/, [[["snapshots"], ["changeTracking"], [formatName(TABLE.name)]]]],
    [/FROM sys\.triggers WHERE name/, [[TRIGGER]]],
  ];
  expect(await database.installer.triggeredAs(VIEWS[0], [{ schema, name: "other" }])).toBeUndefined();
  for (const step of await database.installer.planRemoval([own.LEDGER.name])) await database.installer.run(step);
  for (const words of ["DISABLE CHANGE_TRACKING", "CHANGE_TRACKING = OFF", "ISOLATION OFF", "DROP SCHEMA"]) {
    expect(sent()).toContain(words);
  }
});

test("what is printed for people to run or read", () => {
  const names = [TABLE.name];
  const grants = database.installer.grants({
    reads: names,
    tracks: names,
    writes: names,
    refers: names,
    calls: names,
    reseeds: names,
    ownTables: true,
  });
  const explained = VIEWS.flatMap((projection) =>
    [{ projection, method: "changeTracking" }, { projection, method: "trigger" }, "scan", "write"].flatMap((role) =>
      database.explain(projection, role),
    ),
  );
  for (const sql of [grants.join("\n"), ...explained.map(({ sql }) => sql)]) driver.batches.add(sql);
  expect(sent()).toContain("GRANT VIEW CHANGE TRACKING");
});

test("no method of the adapter was left out", async () => {
  expect(database.types.holds(ID.type, TEXT_KEY.type, sqlServer)).toBe("none");
  expect(database.types.rounded(ID.type, 1)).toBe(1);
  expect(await write(async (transaction) => transaction.rowsChanged())).toBe(0);
  await database.close();
  expect([...methods].filter((name) => !called.has(name))).toEqual([]);
});
