import { parseType } from "../../lib/sqlserver/types.ts";

/** Names that break SQL wherever they are not quoted. */
export const odd = (name: string) => `${name} ]o'dd" --[é]; /*`;

function column(native, bytes, more = {}) {
  const text = /char|text/.test(native) && { collation: "SQL_Latin1_General_CP1_CI_AS", codePage: 1252 };
  const type = parseType({ native, bytes, precision: 18, scale: 4, ...text });
  return { name: odd(`${native} ${bytes}`), type, nullable: true, ...more };
}

const sized = (natives, bytes) => natives.split(" ").map((native) => column(native, bytes));

const KEY_COLUMNS = [
  ...sized("bit tinyint smallint int bigint decimal numeric money smallmoney real float", 0),
  ...sized("date time smalldatetime datetime datetime2 datetimeoffset uniqueidentifier hierarchyid", 0),
  ...sized("char varchar nchar nvarchar binary varbinary", 20),
];
const LARGE_COLUMNS = sized("varchar nvarchar varbinary text ntext image xml json geography geometry", -1);

export const ID = column("int", 4, { nullable: false, identity: true });
export const TEXT_KEY = KEY_COLUMNS.find(({ type }) => type.native === "varchar");
const NAME = { schema: odd("schema"), name: odd("table") };
const GENERATED = [
  column("timestamp", 8, { generated: "rowversion" }),
  column("bigint", 8, { generated: "computed", expression: "((1)+(2))" }),
];

export const foreignKey = (more = {}) => ({
  name: odd("key"),
  child: NAME,
  columns: [TEXT_KEY.name],
  parent: NAME,
  parentColumns: [TEXT_KEY.name],
  onDelete: "CASCADE",
  onUpdate: "SET NULL",
  ...more,
});

/** A table with a column of every type. */
export const TABLE = {
  name: NAME,
  columns: [ID, ...KEY_COLUMNS, ...LARGE_COLUMNS, ...GENERATED],
  key: [ID.name],
  uniques: [
    { columns: [TEXT_KEY.name], filter: "([a]>(0))" },
    { columns: [KEY_COLUMNS[1].name, GENERATED[1].name], ignoresNulls: true },
  ],
  foreignKeys: [foreignKey(), foreignKey({ onDelete: "NO ACTION", onUpdate: "SET DEFAULT" })],
  mayDropRows: true,
};

const WHERE = { sql: "Site = @from OR Site = @to -- the user's comment", parameters: { from: 1, to: "b" } };
const projection = (key, more = {}) => ({ table: TABLE, columns: TABLE.columns, key, ...more });
const WIDE = [ID, ...Array.from({ length: 250 }, (_, i) => ({ ...TEXT_KEY, name: `c${i}` }))];

export const VIEWS = [
  projection([ID]),
  projection([ID], { columns: [ID] }),
  projection([ID], { columns: WIDE, table: { ...TABLE, columns: WIDE, uniques: [], foreignKeys: [] } }),
  projection([TEXT_KEY], { where: WHERE, exactKeys: true }),
  projection([TEXT_KEY], {
    exactKeys: new Map([[TEXT_KEY.name, { ...TEXT_KEY.type, collation: "SQL_Latin1_General_CP1_CS_AS" }]]),
  }),
  // Every type that a key can have, within the limit on key columns.
  projection(KEY_COLUMNS.slice(0, 13), { where: WHERE }),
  projection(KEY_COLUMNS.slice(13)),
];

const SAMPLES = { integer: 1, text: "é" };

/** NULLs, or a value where one changes the SQL. */
export const rowOf = (columns, filled) => columns.map(({ type }) => (filled ? (SAMPLES[type.kind] ?? null) : null));
