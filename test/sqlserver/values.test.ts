// Rounding, defaults and triggers' text, against the spellings that SQL Server's documentation and catalog give.

import { expect, test } from "vitest";
import { tokenize } from "../../lib/model/tokens.ts";
import { sourcesOf } from "../../lib/sql/effects.ts";
import { readTriggers } from "../../lib/sqlserver/application-triggers.ts";
import { readDefault } from "../../lib/sqlserver/defaults.ts";
import { dialect } from "../../lib/sqlserver/dialect.ts";
import { rounded } from "../../lib/sqlserver/rounding.ts";
import { parseType } from "../../lib/sqlserver/types.ts";
import { encoderFor } from "../../lib/sqlserver/values.ts";

const type = (native, scale = 0) => parseType({ native, bytes: 20, precision: 9, scale });

test.each([
  ["decimal", 2, 0.1 + 0.2, "0.30"],
  ["decimal", 2, "-1.005", "-1.01"],
  ["decimal", 2, -0.001, "0.00"],
  ["decimal", 2, 1e12, 1e12],
  ["real", 0, 0.1, Math.fround(0.1)],
  ["int", 0, 1.5, 1.5],
  ["datetime", 3, "2020-01-02 10:00:00.121", "2020-01-02 10:00:00.120"],
  ["datetime", 3, "1998-01-01 23:59:59.995", "1998-01-01 23:59:59.997"],
  ["datetime", 3, "1998-01-01 23:59:59.999", "1998-01-02 00:00:00.000"],
  ["datetime", 3, "2020-02-30 10:00:00.121", "2020-02-30 10:00:00.121"],
  ["smalldatetime", 0, "2007-05-08 12:35:29.998", "2007-05-08 12:35:00.000"],
  ["smalldatetime", 0, "2007-05-08 12:35:29.999", "2007-05-08 12:36:00.000"],
  ["datetime2", 1, "2020-01-02T10:00:00.25", "2020-01-02 10:00:00.3"],
  ["time", 0, "10:00:00.5", "10:00:01"],
])("%s with scale %i rounds %s to %s", (native, scale, value, expected) => {
  expect(rounded(type(native, scale), value)).toEqual(expected);
});

test.each([
  ["int", "((-1))", -1],
  ["bit", "(CONVERT([bit],(1)))", 1],
  ["nvarchar", "(N'é''s')", "é's"],
  ["date", "('20200102')", "2020-01-02"],
  ["int", "((1)+(2))", undefined],
  ["nvarchar", "('a'+'b')", undefined],
  ["datetime", "(getdate())", undefined],
  ["int", "(NULL)", undefined],
])("the %s default %s is %s", (native, sql, expected) => {
  expect(readDefault(sql, type(native))).toEqual(expected);
});

test.each([
  ["IF UPDATE(n) UPDATE s SET s.n = 1 FROM dbo.stock s JOIN inserted i ON 1 = 1", [["stock", ["n"]]], undefined],
  ["PRINT 'DELETE stock' INSERT #t SELECT 1 /* /* */ DELETE stock */", [], undefined],
  ["MERGE stock USING inserted ON 1 = 1 WHEN MATCHED THEN UPDATE SET n = 1;", [["stock", undefined]], undefined],
  ["EXEC dbo.Restock", [["stock", undefined]], undefined],
  ["EXEC (@sql)", [], true],
])("a trigger of %s writes %j", (body, writes, opaque) => {
  const tables = new Map([[1, { name: { schema: "dbo", name: "stock" }, columns: [{ name: "n" }] }]]);
  const { triggers } = readTriggers(
    [[1, "t", false, 2, `CREATE TRIGGER t ON stock AFTER INSERT, UPDATE AS ${body}`]],
    [["dbo", "Restock", "CREATE PROCEDURE Restock AS DELETE FROM Stock"]],
    tables,
  );
  const [trigger] = triggers.get(1);
  expect([trigger.writes.map(({ table, columns }) => [table.name, columns]), trigger.opaque]).toEqual([writes, opaque]);
});

test("a query's tables are told from its columns", () => {
  const query = "SELECT x, y FROM s.a, (b JOIN c ON f(x, y) = 1), (SELECT x, y FROM d) AS e ORDER BY x, y";
  expect(sourcesOf(tokenize(query, dialect))).toEqual([["s", "a"], ["b"], ["c"], ["d"]]);
});

test.each([
  ["datetime2", 3, "2021-12-31 23:59:59.120", "2021-12-31 23:59:59.120"],
  ["datetime2", 3, "2021-12-31 23:59:59.1", "2021-12-31 23:59:59.1"],
  ["datetime2", 3, "2021-12-31 23:59:59", "2021-12-31 23:59:59"],
  ["datetime2", 3, "2021-12-31 23:59:59.", undefined],
  ["datetime2", 2, "2021-12-31 23:59:59.123", undefined],
  ["datetime2", 3, "2021-12-31 24:00:00.000", undefined],
  ["datetimeoffset", 0, "2021-01-30 10:00:00 -05:30", "2021-01-30 10:00:00 -05:30"],
  ["datetime", 3, "2021-01-02 10:00:00.127", "2021-01-02T10:00:00.127"],
  ["datetime", 3, "2021-01-02 10:00:00.121", undefined],
  ["smalldatetime", 0, "2021-01-02 10:00:01.000", undefined],
  ["smalldatetime", 0, "2079-12-02 10:00:00.000", undefined],
])("%s with scale %i is sent %s as %s", (native, scale, value, expected) => {
  expect(encoderFor(type(native, scale))(value)).toBe(expected);
});

test.each([
  ["smallmoney", "99999", "99999"],
  ["smallmoney", "214749", undefined],
  ["money", "99999999999999", "99999999999999"],
  ["money", "922337203685478", undefined],
  ["uniqueidentifier", "{6F9619FF-8B86-D011-B42D-00C04FC964FF}", "6F9619FF-8B86-D011-B42D-00C04FC964FF"],
  ["uniqueidentifier", "6F9619FF-8B86-D011-B42D-00C04FC964FG", undefined],
])("%s is sent %s as %s", (native, value, expected) => {
  expect(encoderFor(parseType({ native, bytes: 8, precision: 19, scale: 4 }))(value)).toBe(expected);
});

test.each([2023, 2024])("a date takes the days that %i has, and no others", (year) => {
  const two = (n) => String(n).padStart(2, "0");
  const texts = Array.from({ length: 14 * 33 }, (_, i) => `${year}-${two(Math.floor(i / 33))}-${two(i % 33)}`);
  const days = Array.from({ length: 366 }, (_, i) => new Date(Date.UTC(year, 0, i + 1)).toISOString().slice(0, 10));
  expect(texts.filter(encoderFor(type("date")))).toEqual(days.filter((day) => day.startsWith(`${year}`)));
});
