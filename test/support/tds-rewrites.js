/**
 * Stands in for Change Tracking, NOCHECK and lock hints on a TDS server that lacks them, by rewriting SQL at the driver. It follows
 * their documentation; test/sqlserver/probes.test.ts holds a real server to the same. It is JavaScript so that a
 * spawned process can `--import` it.
 */
import { createHash } from "node:crypto";
import mssql from "mssql";
import { bracketColumns, DEPENDANT_FRAGMENTS, refuseForDependants } from "./tds-dependants.js";
import { asWritten, ignoringLocks, noteBegin, refuseOwnWait, takeLocks } from "./tds-locks.js";

const { batch, query } = mssql.Request.prototype;
const { begin } = mssql.Transaction.prototype;

const KEY_FACTS = "parent_object_id, object_id, name, referenced_object_id";
const KEY_RULES = "delete_referential_action, update_referential_action";
const KEY_PARTS = "constraint_object_id, constraint_column_id, parent_column_id, referenced_column_id";

/** What a database needs before its SQL can be rewritten. */
export const CREATE_MODEL = `
  CREATE TABLE dbo.tdsmodel_database (database_id int, version bigint);
  CREATE TABLE dbo.tdsmodel_commits (xid bigint PRIMARY KEY, version bigint NULL);
  CREATE TABLE dbo.tdsmodel_tables (object_id int, side_id int, side varchar(40), begin_version bigint, oldest bigint);
  CREATE TABLE dbo.tdsmodel_keys (parent_object_id int, object_id int, name sysname, referenced_object_id int,
    delete_referential_action tinyint, update_referential_action tinyint, is_disabled bit, is_not_trusted bit);
  CREATE TABLE dbo.tdsmodel_parts (constraint_object_id int, constraint_column_id int, parent_column_id int,
    referenced_column_id int)`;

export const FORGET_KEYS = "DELETE FROM dbo.tdsmodel_keys; DELETE FROM dbo.tdsmodel_parts";

/** Each committed transaction takes one version. Only readers could tell when, so it happens just before they look. */
const STAMP = `IF EXISTS (SELECT 1 FROM dbo.tdsmodel_commits WHERE version IS NULL)
  BEGIN
    BEGIN TRANSACTION;
    UPDATE dbo.tdsmodel_database SET version = version;
    UPDATE dbo.tdsmodel_commits SET version = (SELECT version FROM dbo.tdsmodel_database)
      + (SELECT COUNT(*) FROM dbo.tdsmodel_commits AS other WHERE other.version IS NULL AND other.xid <= tdsmodel_commits.xid)
      WHERE version IS NULL;
    UPDATE dbo.tdsmodel_database SET version = (SELECT MAX(done.version) FROM dbo.tdsmodel_commits AS done)
      WHERE version < (SELECT MAX(done.version) FROM dbo.tdsmodel_commits AS done);
    COMMIT;
  END`;
const VERSION = "(SELECT version FROM dbo.tdsmodel_database)";

/** The retention period passes for every change so far. */
export const CLEANUP = `${STAMP}; UPDATE dbo.tdsmodel_tables SET oldest = ${VERSION}; DELETE FROM dbo.tdsmodel_commits`;

const NAME = String.raw`(?:\[(?:[^\]]|\]\])+\]|\w+)`;
const TABLE = String.raw`${NAME}(?:\.${NAME})?`;
const quote = (name) => `[${name.replaceAll("]", "]]")}]`;
const literal = (text) => `N'${text.replaceAll("'", "''")}'`;
const unquote = (name) => name.replace(/^\[|\]$/g, "").replaceAll("]]", "]");
const partsOf = (table) => ["dbo", ...table.match(new RegExp(NAME, "g")).map(unquote)].slice(-2);
const idOf = (table) => `OBJECT_ID(${literal(table)})`;
const sideOf = (table) =>
  `tdsmodel_${createHash("sha256").update(partsOf(table).join(".").toLowerCase()).digest("hex").slice(0, 16)}`;

const view = (name, sql) => [
  new RegExp(String.raw`\bsys\.${name}\b( AS \w+)?`, "g"),
  (_, alias) => `(${sql})${alias ?? ` AS ${name}`}`,
];

const IDENTITIES = `SELECT CAST(d.refobjid AS int) AS object_id, d.refobjsubid AS column_id, s.seqrelid,
    s.seqstart AS seed_value, s.seqincrement AS increment_value
  FROM pg_catalog.pg_sequence AS s JOIN pg_catalog.pg_depend AS d ON d.objid = s.seqrelid AND d.deptype = 'i'`;

const SEQUENCES = `SELECT CAST(s.seqrelid AS int) AS object_id, CAST(c.relnamespace AS int) AS schema_id, CAST(c.relname AS sysname) AS name,
    CAST(s.seqtypid AS int) AS system_type_id, 19 AS precision, s.seqstart AS start_value, s.seqincrement AS increment, s.seqmin AS minimum_value,
    s.seqmax AS maximum_value, CAST(CAST(s.seqcycle AS int) AS bit) AS is_cycling,
    COALESCE(pg_sequence_last_value(CAST(s.seqrelid AS regclass)), s.seqstart) AS current_value,
    pg_sequence_last_value(CAST(s.seqrelid AS regclass)) AS last_used_value
  FROM pg_catalog.pg_sequence AS s JOIN pg_catalog.pg_class AS c ON c.oid = s.seqrelid
  WHERE c.relnamespace IN (SELECT schema_id FROM sys.schemas)
    AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_depend AS d WHERE d.objid = s.seqrelid AND d.deptype = 'i')`;

const noRows = () => "SELECT 1 WHERE 1 = 0";

/** Its `modify_date` never moves. But each change to a row of PostgreSQL's catalog gives that row another `xmin`. */
const OWN = "IN (SELECT schema_id FROM sys.schemas)";
const versionsOf = (catalog, rest) =>
  `(SELECT SUM(CAST(CAST(r.xmin AS text) AS bigint)) FROM pg_catalog.pg_${catalog} AS r ${rest})`;
const ofOwnTables = (column) => `JOIN pg_catalog.pg_class AS c ON c.oid = r.${column} WHERE c.relnamespace ${OWN}`;
const SIGNATURE = `SELECT 0, ${[
  versionsOf("class", `WHERE r.relnamespace ${OWN}`),
  versionsOf("proc", `WHERE r.pronamespace ${OWN}`),
  versionsOf("constraint", `WHERE r.connamespace ${OWN}`),
  versionsOf("attribute", ofOwnTables("attrelid")),
  versionsOf("attrdef", ofOwnTables("adrelid")),
  versionsOf("trigger", ofOwnTables("tgrelid")),
  "(SELECT SUM(CAST(CAST(k.xmin AS text) AS bigint)) FROM dbo.tdsmodel_keys AS k)",
]}`;

const FRAGMENTS = [
  [/SELECT COUNT_BIG\(CASE WHEN modify_date >[^;]*/, () => SIGNATURE],
  // Its catalog takes no locks, and it signs no modules.
  [/ WITH \(NOLOCK\)/g, () => ""],
  view("crypt_properties", "SELECT 0 AS class, 0 AS major_id"),
  ...DEPENDANT_FRAGMENTS,
  // It has none of these options, and no XML schemas.
  [/SELECT c\.object_id, flag\.name.*data_compression IN \(1, 2\)/s, noRows],
  [/CAST\(XML_SCHEMA_NAMESPACE\(.*AS nvarchar\(max\)\)/, () => "''"],
  // It knows no permissions on a database.
  [
    /HAS_PERMS_BY_NAME\(QUOTENAME\(DB_NAME\(\)\), 'DATABASE', 'VIEW DEFINITION'\)/,
    () => "IIF(USER_NAME() = 'dbo', 1, 0)",
  ],
  // It lists the table that a function returns as a type.
  [/(?<=is_memory_optimized FROM sys\.table_types)/, () => " WHERE name NOT LIKE '@%'"],
  // It lists no sequences, and cannot draw a range from one.
  view("sequences", SEQUENCES),
  [
    /EXEC sys\.sp_sequence_get_range @sequence_name = (.*), @range_size = (\d+),.*/,
    (_, name, size) => `SELECT setval(CAST(object_id AS regclass), current_value + ${size} * increment)
      FROM (${SEQUENCES}) AS listed WHERE object_id = OBJECT_ID(${name})`,
  ],
  // It lists an index under its name, its table's and a hash.
  [
    /(?<=SELECT object_id, index_id, )name/,
    () =>
      "IIF(is_primary_key = 1 OR is_unique_constraint = 1, name, LEFT(name, ABS(LEN(name) - LEN(OBJECT_NAME(object_id)) - 32)))",
  ],
  // It knows how many rows a table has only once it has analysed it.
  [
    new RegExp(
      String.raw`SUM\(rows\) FROM sys\.partitions WHERE object_id = OBJECT_ID\(N'(${TABLE})'\) AND index_id < 2`,
    ),
    (_, table) => `COUNT(*) FROM ${table.replaceAll("''", "'")}`,
  ],
  // Babelfish has no EXECUTE AS.
  [/ WITH EXECUTE AS 'dbo'/, () => ""],
  // It keeps a column's collation and nullability when the type changes, and refuses to be told them again.
  [/^(ALTER TABLE .* ALTER COLUMN .*?)( COLLATE \w+)?( NOT)? NULL$/, (_, resize) => resize],
  // It fills a new column with its default unasked.
  [/^(ALTER TABLE .* DEFAULT .*) WITH VALUES$/s, (_, add) => add],
  // Its sys.identity_columns trips over other databases' DDL, and cannot tell a counter that was never used.
  [
    /IDENT_CURRENT\(N'.*'\)(?=.*last_value)/,
    () => "sys.babelfish_get_sequence_value(CAST(CAST(seqrelid AS regclass) AS text))",
  ],
  [/(?<=CAST\()last_value/, () => "pg_sequence_last_value(CAST(seqrelid AS regclass))"],
  view("identity_columns", IDENTITIES),
  // Its CASE makes varchar of nvarchar beside a NULL, and so loses what the code page lacks.
  [
    /CASE WHEN (DATALENGTH\(\S+\) > \d+) THEN NULL ELSE (\S+) END/g,
    (_, isLarge, value) => `(SELECT ${value} WHERE NOT ${isLarge})`,
  ],
  // It has no security policies, masks or partitions, and is slow to say so.
  [/SELECT object_id, modify_date FROM sys\.objects WHERE type = 'SP' ORDER BY object_id/, noRows],
  [
    /SELECT [^;]*\sFROM sys\.(columns( AS c)? WHERE (c\.)?is_masked = 1|partitions WHERE index_id < 2 AND partition_number = 2)[^;]*/g,
    noRows,
  ],
  [/CHANGE_TRACKING_CURRENT_VERSION\(\)/g, () => VERSION],
  [
    /CHANGE_TRACKING_MIN_VALID_VERSION\(((?:[^()]|\([^()]*\))+)\)/g,
    (_, id) => `(SELECT known.oldest FROM dbo.tdsmodel_tables AS known WHERE known.object_id = ${id})`,
  ],
  [
    new RegExp(String.raw`CHANGETABLE\(CHANGES (${TABLE}), (-?\d+|@\w+)\)`, "g"),
    (_, table, since) => `dbo.${sideOf(table)}_changes(${since})`,
  ],
  [
    /CHANGE_TRACKING_IS_COLUMN_IN_MASK\(COLUMNPROPERTY\(OBJECT_ID\(N'(?:[^']|'')*'\), (N'(?:[^']|'')*'), 'ColumnId'\), ([\w.]+)\)/g,
    (_, name, mask) => `SIGN(CHARINDEX(CONCAT('|', ${name}, '|'), ${mask}))`,
  ],
  view("change_tracking_databases", "SELECT database_id FROM dbo.tdsmodel_database"),
  view("change_tracking_tables", "SELECT * FROM dbo.tdsmodel_tables WHERE OBJECT_NAME(object_id) IS NOT NULL"),
  view(
    "internal_tables",
    "SELECT side_id AS object_id, object_id AS parent_object_id, 209 AS internal_type FROM dbo.tdsmodel_tables",
  ),
  view(
    "foreign_keys",
    `SELECT ${KEY_FACTS}, ${KEY_RULES}, is_disabled, is_not_trusted FROM sys.foreign_keys AS live WHERE NOT EXISTS
      (SELECT 1 FROM dbo.tdsmodel_keys AS k WHERE k.parent_object_id = live.parent_object_id AND k.name = live.name)
    UNION ALL SELECT * FROM dbo.tdsmodel_keys`,
  ),
  view(
    "foreign_key_columns",
    `SELECT ${KEY_PARTS} FROM sys.foreign_key_columns UNION ALL SELECT * FROM dbo.tdsmodel_parts`,
  ),
];

async function keyOf(run, table) {
  const [columns] = await run(`
    SELECT c.name FROM sys.indexes AS i
    JOIN sys.index_columns AS part ON part.object_id = i.object_id AND part.index_id = i.index_id AND part.key_ordinal > 0
    JOIN sys.columns AS c ON c.object_id = i.object_id AND c.column_id = part.column_id
    WHERE i.object_id = ${idOf(table)} AND i.is_primary_key = 1`);
  if (columns.length === 0) throw new Error(`Change Tracking needs a primary key on ${table}.`);
  return columns.map(([name]) => quote(name));
}

/** A side table counts +1 for each row that arrives at a key and -1 for each that leaves, so a sum is the net change. */
async function track(run, table, withColumns) {
  const side = sideOf(table);
  const none = `SELECT CAST(0 AS bigint) AS tdsmodel_xid, 0 AS tdsmodel_step, CAST(NULL AS nvarchar(4000)) AS tdsmodel_mask, ${await keyOf(run, table)} FROM ${table} WHERE 1 = 0`;
  await dropSide(run, side);
  await run(`SELECT * INTO dbo.${side} FROM (${none} UNION ALL ${none}) AS empty`);
  await attachSide(run, table, withColumns);
  await run(`${STAMP};
    INSERT INTO dbo.tdsmodel_tables SELECT ${idOf(table)}, OBJECT_ID('dbo.${side}'), '${side}', ${VERSION}, ${VERSION}`);
}

/** Tracking stays with a table that is renamed, but the model's objects are found by the table's name. */
async function rename(run, table, name) {
  const [before, renamed] = [sideOf(table), `${quote(partsOf(table)[0])}.${quote(name)}`];
  const [[[trigger] = []]] = await run(
    `SELECT OBJECT_DEFINITION(object_id) FROM sys.triggers WHERE parent_id = ${idOf(table)} AND name = '${before}_trigger'`,
  );
  if (trigger)
    await run(`DROP TRIGGER ${quote(partsOf(table)[0])}.${before}_trigger; DROP FUNCTION dbo.${before}_changes`);
  await run(`EXEC sp_rename ${literal(table)}, ${literal(name)}, 'OBJECT'`);
  if (!trigger) return;
  const side = sideOf(renamed);
  await dropSide(run, side);
  await run(`EXEC sp_rename 'dbo.${before}', '${side}', 'OBJECT'`);
  await run(`UPDATE dbo.tdsmodel_tables SET side = '${side}' WHERE side = '${before}'`);
  await attachSide(run, renamed, trigger.includes("IF UPDATE"));
}

async function attachSide(run, table, withColumns) {
  const [side, names] = [sideOf(table), await keyOf(run, table)];
  const keys = names.join(", ");
  const mask = withColumns ? await maskOfUpdate(run, table, names) : "";
  const trigger = `CREATE TRIGGER ${quote(partsOf(table)[0])}.${side}_trigger ON ${partsOf(table).map(quote).join(".")}
    AFTER INSERT, UPDATE, DELETE AS
    BEGIN
      SET NOCOUNT ON;
      DECLARE @xid bigint = CAST(CAST(pg_current_xact_id() AS varchar(30)) AS bigint);
      DECLARE @mask nvarchar(4000); ${mask}
      INSERT INTO dbo.${side} SELECT @xid, 1, @mask, ${keys} FROM inserted UNION ALL SELECT @xid, -1, @mask, ${keys} FROM deleted;
      IF @@ROWCOUNT > 0 AND NOT EXISTS (SELECT 1 FROM dbo.tdsmodel_commits WHERE xid = @xid)
        INSERT INTO dbo.tdsmodel_commits (xid) VALUES (@xid);
    END`;
  await run(ignoringLocks(trigger));
  const sideKeys = names.map((name) => `side.${name}`).join(", ");
  await run(`CREATE FUNCTION dbo.${side}_changes (@since bigint) RETURNS TABLE AS RETURN
    SELECT ${sideKeys}, CASE WHEN SUM(tdsmodel_step) > 0 THEN 'I'
      WHEN EXISTS (SELECT 1 FROM ${table} AS t WHERE ${names.map((name) => `t.${name} = side.${name}`).join(" AND ")}) THEN 'U'
      ELSE 'D' END AS SYS_CHANGE_OPERATION, MAX(done.version) AS SYS_CHANGE_VERSION,
      MIN(done.version) AS SYS_CHANGE_CREATION_VERSION,
      CASE WHEN COUNT(tdsmodel_mask) = COUNT(*) THEN STRING_AGG(tdsmodel_mask, '') END AS SYS_CHANGE_COLUMNS
    FROM dbo.${side} AS side JOIN dbo.tdsmodel_commits AS done ON done.xid = tdsmodel_xid
    WHERE done.version > @since OR done.version IS NULL GROUP BY ${sideKeys}`);
}

/** Lists the columns that an UPDATE set, unless one is the key's: that is a delete and an insert, which have no mask. */
async function maskOfUpdate(run, table, key) {
  const [columns] = await run(`SELECT name FROM sys.columns WHERE object_id = ${idOf(table)}`);
  const listed = columns.map(
    ([name]) => `IF UPDATE(${quote(name)}) SET @mask = CONCAT(@mask, ${literal(`|${name}|`)});`,
  );
  return `${listed.join(" ")} ${key.map((name) => `IF UPDATE(${name}) SET @mask = NULL;`).join(" ")}
    IF NOT EXISTS (SELECT 1 FROM inserted) OR NOT EXISTS (SELECT 1 FROM deleted) SET @mask = NULL;`;
}

function dropSide(run, side) {
  return run(`DROP FUNCTION IF EXISTS dbo.${side}_changes; DROP TABLE IF EXISTS dbo.${side};
    DELETE FROM dbo.tdsmodel_tables WHERE side = '${side}'`);
}

async function untrack(run, table) {
  await run(`DROP TRIGGER ${quote(partsOf(table)[0])}.${sideOf(table)}_trigger`);
  await dropSide(run, sideOf(table));
}

async function stopTracking(run) {
  const [sides] = await run("SELECT side, OBJECT_NAME(object_id) FROM dbo.tdsmodel_tables");
  if (sides.some(([, table]) => table !== null)) throw new Error("Change Tracking is still enabled on a table.");
  for (const [side] of sides) await dropSide(run, side);
  await run("DELETE FROM dbo.tdsmodel_database; DELETE FROM dbo.tdsmodel_commits");
}

/** TRUNCATE takes no version, so a reader that is caught up still passes the check of its own. */
function truncate(run, table) {
  return run(`${STAMP}; TRUNCATE TABLE ${table};
    UPDATE dbo.tdsmodel_tables SET oldest = ${VERSION} WHERE object_id = ${idOf(table)};
    IF OBJECT_ID('dbo.${sideOf(table)}') IS NOT NULL DELETE FROM dbo.${sideOf(table)}`);
}

/** Babelfish drops a table's triggers along with any of its columns. */
async function dropColumn(run, sql, table) {
  const [triggers] = await run(
    `SELECT OBJECT_DEFINITION(object_id) FROM sys.triggers WHERE parent_id = ${idOf(table)}`,
  );
  await run(sql);
  for (const [definition] of triggers) await run(definition);
}

const keyNamed = (table, name) => `parent_object_id = ${idOf(table)} AND name = ${literal(unquote(name))}`;

/** The key is dropped, and listed from the model's tables for as long as it is not trusted. */
function disableKey(run, table, name) {
  const it = keyNamed(table, name);
  return run(`
    IF NOT EXISTS (SELECT 1 FROM dbo.tdsmodel_keys WHERE ${it})
    BEGIN
      INSERT INTO dbo.tdsmodel_keys SELECT ${KEY_FACTS}, ${KEY_RULES}, 1, 1 FROM sys.foreign_keys WHERE ${it};
      INSERT INTO dbo.tdsmodel_parts SELECT ${KEY_PARTS} FROM sys.foreign_key_columns
      WHERE constraint_object_id = (SELECT object_id FROM dbo.tdsmodel_keys WHERE ${it});
    END;
    UPDATE dbo.tdsmodel_keys SET is_disabled = 1 WHERE ${it};
    ALTER TABLE ${table} DROP CONSTRAINT IF EXISTS ${name}`);
}

/** A key that is switched on unchecked over orphans cannot be added again, so it is only listed. */
async function enableKey(run, table, checked, name) {
  const it = keyNamed(table, name);
  const [parts] = await run(`
    SELECT k.object_id, OBJECT_SCHEMA_NAME(referenced_object_id), OBJECT_NAME(referenced_object_id), ${KEY_RULES},
      COL_NAME(parent_object_id, parent_column_id), COL_NAME(referenced_object_id, referenced_column_id)
    FROM dbo.tdsmodel_keys AS k JOIN dbo.tdsmodel_parts AS part ON part.constraint_object_id = k.object_id
    WHERE ${it} ORDER BY constraint_column_id`);
  if (parts.length === 0) return run("DECLARE @nothing int");
  const [[id, schema, parentName, onDelete, onUpdate]] = parts;
  const parent = `${quote(schema)}.${quote(parentName)}`;
  const [own, theirs] = [5, 6].map((i) => parts.map((part) => quote(part[i])));
  const actions = ["NO ACTION", "CASCADE", "SET NULL", "SET DEFAULT"];
  const add = `ALTER TABLE ${table} ADD CONSTRAINT ${name} FOREIGN KEY (${own}) REFERENCES ${parent} (${theirs})
    ON DELETE ${actions[onDelete]} ON UPDATE ${actions[onUpdate]}`;
  await run(`ALTER TABLE ${table} DROP CONSTRAINT IF EXISTS ${name}`);
  if (checked) {
    await run(add);
    return run(
      `DELETE FROM dbo.tdsmodel_keys WHERE ${it}; DELETE FROM dbo.tdsmodel_parts WHERE constraint_object_id = ${id}`,
    );
  }
  const orphans = `SELECT 1 FROM ${table} AS c WHERE ${own.map((column) => `c.${column} IS NOT NULL`).join(" AND ")} AND NOT EXISTS
    (SELECT 1 FROM ${parent} AS p WHERE ${own.map((column, i) => `c.${column} = p.${theirs[i]}`).join(" AND ")})`;
  return run(`IF NOT EXISTS (${orphans}) ${add}; UPDATE dbo.tdsmodel_keys SET is_disabled = 0 WHERE ${it}`);
}

/**
 * A sequence goes no lower than its seed, so one that should give the seed next is made unused. The RESTART lets a rollback
 * undo the reseed, and holds off inserts meanwhile.
 */
async function reseed(run, table, value) {
  const [[[sequence, last]]] =
    await run(`SELECT CAST(c.relname AS sysname), pg_sequence_last_value(CAST(seqrelid AS regclass))
    FROM (${IDENTITIES}) AS identities JOIN pg_catalog.pg_class AS c ON c.oid = seqrelid WHERE object_id = ${idOf(table)}`);
  await run(`ALTER SEQUENCE ${quote(partsOf(table)[0])}.${quote(sequence)} RESTART`);
  const below = `CAST(${value} AS bigint) = seed_value - increment_value`;
  const used = `CASE WHEN ${below} THEN 'false' ELSE '${last !== null}' END`;
  return run(`SELECT setval(CAST(seqrelid AS regclass), CASE WHEN ${below} THEN seed_value ELSE ${value} END, CAST(CAST(${used} AS text) AS boolean))
    FROM (${IDENTITIES}) AS identities WHERE object_id = ${idOf(table)}`);
}

/** Babelfish makes up its defaults' names, and cannot drop one by its name. */
async function dropDefault(run, table, name) {
  const [[[column]]] = await run(
    `SELECT COL_NAME(parent_object_id, parent_column_id) FROM sys.default_constraints WHERE name = ${literal(unquote(name))}`,
  );
  await run(`ALTER TABLE ${table} ADD DEFAULT NULL FOR ${quote(column)}`);
}

/** Babelfish has no ALTER TRIGGER. */
async function alterTrigger(run, comments, keyword, name, rest) {
  await run(`DROP TRIGGER ${name}`);
  await run(comments + ignoringLocks(`CREATE${keyword}${name}${rest}`));
}

/** Each of these must be a batch of its own. */
const STATEMENTS = [
  [
    "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON.*",
    (run) => run("INSERT INTO dbo.tdsmodel_database VALUES (DB_ID(), 0)"),
  ],
  ["ALTER DATABASE CURRENT SET CHANGE_TRACKING = OFF", stopTracking],
  [String.raw`ALTER TABLE (${TABLE}) ENABLE CHANGE_TRACKING( WITH \(TRACK_COLUMNS_UPDATED = ON\))?`, track],
  [`ALTER TABLE (${TABLE}) DISABLE CHANGE_TRACKING`, untrack],
  [`EXEC sp_rename N?'(${TABLE})', N?'([^']+)'(?:, 'OBJECT')?`, rename],
  [String.raw`([^]*?)ALTER(\s+TRIGGER\s+(?:/\*.*?\*/\s*)?)(${TABLE})([^]*)`, alterTrigger],
  [`TRUNCATE TABLE (${TABLE})`, truncate],
  [String.raw`DBCC CHECKIDENT \(N?'(${TABLE})', RESEED, (-?\d+)\)(?: WITH NO_INFOMSGS)?`, reseed],
  [`(ALTER TABLE (${TABLE}) DROP COLUMN [^;]*);?`, dropColumn],
  [String.raw`ALTER TABLE (${TABLE}) DROP CONSTRAINT (\[DF_.*_\d+\])`, dropDefault],
  [`ALTER TABLE (${TABLE}) NOCHECK CONSTRAINT (${NAME})`, disableKey],
  [`ALTER TABLE (${TABLE}) (WITH CHECK )?CHECK CONSTRAINT (${NAME})`, enableKey],
].map(([pattern, act]) => [new RegExp(`^${pattern}$`), act]);

const isModelled = (parent) => /^rowferry_test_/.test(parent?.config.database);
const rewrite = (sql) => FRAGMENTS.reduce((text, [pattern, replace]) => text.replace(pattern, replace), sql);
const runner = (parent) => async (sql) =>
  (await batch.call(Object.assign(new mssql.Request(parent), { arrayRowMode: true }), sql)).recordsets;

const APPLICATION_LOCK = /EXEC @result = sp_getapplock @Resource = (.*), @LockMode = 'Exclusive'(, @LockTimeout = 0)?/g;

/** Babelfish's application locks span its databases, and a few refusals on one connection bring the server down. */
const withOwnLocks = (sql, database) =>
  sql.replace(APPLICATION_LOCK, (_, name, atOnce) => {
    const lock = `CAST(${createHash("sha256").update(`${database} ${name}`).digest().readUIntBE(0, 6)} AS bigint)`;
    return atOnce
      ? `SET @result = CAST(pg_try_advisory_xact_lock(${lock}) AS int) - 1`
      : `SET @result = LEN(CAST(pg_advisory_xact_lock(${lock}) AS text))`;
  });

const asListed = (cell) =>
  typeof cell === "string" ? asWritten(cell).replace(/^nextval\('(.*)'\)$/, "(NEXT VALUE FOR $1)") : cell;

/** Babelfish has no number for an update conflict under a snapshot, a lock's timeout or a missing column. */
function renumber(error) {
  if (/due to lock timeout/.test(error.message)) error.number = 1222;
  if (/^column .* does not exist/.test(error.message)) error.number = 207;
  if (/^could not serialize access/.test(error.message)) error.number = 3960;
  return error;
}

const renumbered = (error) => Promise.reject(renumber(error));

async function modelledBatch(sql) {
  refuseOwnWait(this.parent, sql);
  const run = runner(this.parent);
  await refuseForDependants(run, sql);
  for (const [pattern, act] of STATEMENTS) {
    const found = pattern.exec(sql);
    if (!found) continue;
    await act(run, ...found.slice(1)).catch(renumbered);
    return { recordsets: [], rowsAffected: [] };
  }
  if (/^(CREATE|ALTER) TABLE.*\browversion\b/s.test(sql))
    await run("SELECT set_config('babelfishpg_tsql.escape_hatch_rowversion', 'ignore', false)");
  if (/CHANGE_?TRACKING_|CHANGETABLE/.test(sql) && this.parent instanceof mssql.ConnectionPool) await run(STAMP);

  await takeLocks(run, this.parent, sql, true).catch(renumbered);
  const modelled = withOwnLocks(rewrite(ignoringLocks(sql)), this.parent.config.database);
  const result = await batch.call(this, modelled).catch(renumbered);
  await bracketColumns(run, sql, result.recordsets);
  // The catalog does not list the model's own objects.
  for (const rows of /sys\.|OBJECT_DEFINITION/.test(sql) ? result.recordsets : []) {
    const shown = rows.filter((row) => !Object.values(row).some((cell) => /^tdsmodel_/.test(cell)));
    rows.length = 0;
    for (const row of shown) rows.push(Array.isArray(row) ? row.map(asListed) : row);
  }
  return result;
}

const IDENTITY_INSERT = new RegExp(`SET IDENTITY_INSERT (${TABLE}) ON`, "g");
/** SQL Server ends IDENTITY_INSERT with its request. Babelfish may leave it on after an error, for one of these tables. */
const perhapsLeftOn = new Set();

function endingIdentityInserts(sql) {
  const ends = [...perhapsLeftOn].map((table) => `IF ${idOf(table)} IS NOT NULL SET IDENTITY_INSERT ${table} OFF; `);
  return sql.replace(IDENTITY_INSERT, (on) => ends.join("") + on);
}

async function modelledQuery(sql) {
  refuseOwnWait(this.parent, sql);
  const run = async (statement) => {
    const request = Object.assign(new mssql.Request(this.parent), { arrayRowMode: true, parameters: this.parameters });
    return (await query.call(request, statement)).recordsets;
  };
  await takeLocks(run, this.parent, sql, false).catch(renumbered);
  // A streamed query reports its errors as events.
  if (this.stream) this.prependListener("error", renumber);
  return query.call(this, endingIdentityInserts(rewrite(sql))).catch((error) => {
    for (const [, table] of sql.matchAll(IDENTITY_INSERT)) perhapsLeftOn.add(table);
    return renumbered(error);
  });
}

/** Affects only the tests' own databases, each of which must have had `CREATE_MODEL`. */
export function installRewrites() {
  mssql.Request.prototype.batch = function (sql) {
    return (isModelled(this.parent) ? modelledBatch : batch).call(this, sql);
  };
  mssql.Request.prototype.query = function (sql) {
    return (isModelled(this.parent) ? modelledQuery : query).call(this, sql);
  };
  mssql.Transaction.prototype.begin = async function (level) {
    noteBegin(this);
    // A connection that fails here fails again below, where the caller expects it.
    if (level === mssql.ISOLATION_LEVEL.SNAPSHOT && isModelled(this)) await runner(this.parent)(STAMP).catch(() => {});
    return begin.call(this, level);
  };
}

if (process.env.TEST_TDS_MODEL) installRewrites();
