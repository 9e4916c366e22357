// An application's migrations, as each engine spells them.

export const renameColumn = ({ engine }, table, from, to) =>
  engine === "sqlite"
    ? `ALTER TABLE ${table} RENAME ${from} TO ${to}`
    : `EXEC sp_rename '${table}.${from}', '${to}', 'COLUMN'`;

/** Create, copy, drop and rename, as Management Studio does it. */
export const rebuild = ({ engine }, table, definition, columns) => [
  `CREATE TABLE Tmp_${table} (${definition})`,
  `INSERT INTO Tmp_${table} (${columns}) SELECT ${columns} FROM ${table}`,
  `DROP TABLE ${table}`,
  engine === "sqlite"
    ? `ALTER TABLE Tmp_${table} RENAME TO ${table}`
    : `EXEC sp_rename 'Tmp_${table}', '${table}', 'OBJECT'`,
];

/** SQLite has no ALTER COLUMN, and its manual has the table's text edited instead. */
export const alterColumn = ({ engine }, table, from, to) =>
  engine === "sqlite"
    ? [
        `CREATE TABLE scratch (a);
        PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, '${from}', '${to}') WHERE type = 'table' AND name = '${table}';
        PRAGMA writable_schema = RESET;
        DROP TABLE scratch`,
      ]
    : [`ALTER TABLE ${table} ALTER COLUMN ${to}`];

export async function columnsOf({ adapter }, table) {
  return (await adapter.describe()).find(({ name }) => name.name === table)?.columns.map(({ name }) => name);
}

export const renameTable = ({ engine }, from, to) =>
  engine === "sqlite" ? `ALTER TABLE ${from} RENAME TO ${to}` : `EXEC sp_rename '${from}', '${to}', 'OBJECT'`;
