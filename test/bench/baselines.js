import mssql from "mssql";
import { COLUMNS } from "./databases.js";

/** A page has about this many values. */
const PAGE_VALUES = 120_000;

const INT = { type: "int", carrier: "int", driver: mssql.Int() };
const text = (type, length, read) => ({ type, carrier: `nvarchar(${length})`, driver: mssql.NVarChar(length), read });

/** Decimals and times go as text, the only way that the driver keeps them whole. */
const NARROW = [
  { name: "id", ...INT },
  { name: "parent", ...INT },
  { name: "name", ...text("nvarchar(60)", 60) },
  { name: "amount", ...text("decimal(12, 2)", 20, (name) => `CAST(${name} AS nvarchar(20))`) },
  { name: "placed", ...text("datetime2(3)", 30, (name) => `CAST(${name} AS nvarchar(30))`) },
  { name: "quantity", ...INT },
];

const exactly = (columns) =>
  columns.map(({ name, read }) => (read ? `${read(name)} AS ${name}_text` : name)).join(", ");

/** A table's rows in the order of its key, `id`. */
export async function* pagesOf(database, table, columns = NARROW) {
  const size = Math.round(PAGE_VALUES / columns.length);
  for (let where = ""; ; ) {
    const rest = `FROM ${table} ${where} ORDER BY id`;
    const rows = await database.rows(
      database.engine === "sqlite"
        ? `SELECT * ${rest} LIMIT ${size}`
        : `SELECT TOP (${size}) ${exactly(columns)} ${rest}`,
    );
    if (rows.length === 0) return;
    yield rows;
    const [last] = rows.at(-1);
    where = `WHERE id > ${typeof last === "string" ? `CAST('${last}' AS ${database.engine === "sqlite" ? "text" : columns[0].type})` : last}`;
  }
}

/** Reads a page and bulk loads it, with no queue, no journal and no watermark. */
export async function directCopy(source, target, table, columns = NARROW) {
  const write = (target.engine === "sqlite" ? sqliteWriter : bulkWriter)(target.handle, table, columns);
  for await (const rows of pagesOf(source, table, columns)) await write(rows);
}

function sqliteWriter(handle, table, columns) {
  handle.pragma("synchronous = FULL");
  const insert = handle.prepare(`INSERT INTO ${table} VALUES (${columns.map(() => "?")})`);
  return handle.transaction((rows) => {
    for (const row of rows) insert.run(...row);
  });
}

function bulkWriter(pool, table, columns) {
  const declared = columns.map(({ name, carrier }) => `${name} ${carrier} NULL`);
  const values = columns.map(({ name, type, carrier }) => (type === carrier ? name : `CAST(${name} AS ${type})`));
  return async (rows) => {
    const stage = new mssql.Table("#page");
    for (const { name, driver } of columns) stage.columns.add(name, { ...driver }, { nullable: true });
    stage.rows = rows;
    await pool.batch(`DROP TABLE IF EXISTS #page; CREATE TABLE #page (${declared})`);
    await pool.request().bulk(stage, { keepNulls: true });
    await pool.batch(`INSERT INTO ${table} (${columns.map(({ name }) => name)}) SELECT ${values} FROM #page`);
  };
}

/** One parameterised upsert for each of these rows of the source. Returns the milliseconds that the writing took. */
export async function rowByRow(source, target, table, where) {
  const rows = await source.rows(
    `SELECT ${source.engine === "sqlite" ? COLUMNS : exactly(NARROW)} FROM ${table} WHERE ${where}`,
  );
  const names = COLUMNS.split(", ");
  const values = names.map((name) => `@${name}`).join(", ");
  const assignments = names
    .slice(1)
    .map((name) => `${name} = @${name}`)
    .join(", ");
  const upsert =
    target.engine === "sqlite" &&
    target.handle.prepare(`INSERT INTO ${table} VALUES (${values}) ON CONFLICT DO UPDATE SET ${assignments}`);
  if (upsert) target.handle.pragma("synchronous = FULL");

  const startedAt = performance.now();
  for (const row of rows) {
    if (upsert) {
      upsert.run(Object.fromEntries(names.map((name, i) => [name, row[i]])));
      continue;
    }
    const request = target.handle.request();
    for (const [i, name] of names.entries())
      request.input(name, [2, 3, 4].includes(i) ? mssql.NVarChar(60) : mssql.Int, row[i]);
    await request.query(
      `UPDATE ${table} SET ${assignments} WHERE id = @id; IF @@ROWCOUNT = 0 INSERT INTO ${table} VALUES (${values})`,
    );
  }
  return { rows: rows.length, ms: performance.now() - startedAt };
}
