// A stage's rows must reach the server as the very bytes that the driver would have sent.

import { buffer } from "node:stream/consumers";
import { Connection, TYPES } from "tedious";
import { BulkLoadPayload } from "tedious/lib/bulk-load-payload.js";
import { expect, test } from "vitest";
import { bulkRows, writeBulkRows } from "../../lib/sqlserver/bulk-rows.ts";

const MAX = 65_535;
const texts = (...lengths) => lengths.map((length) => "é表x\0".repeat(length).slice(0, length));
const bytes = (...lengths) => lengths.map((length) => Buffer.alloc(length, "\xff\0a", "latin1"));

const COLUMNS = [
  [TYPES.Int, undefined, [0, -1, 2 ** 31 - 1, -(2 ** 31)]],
  [TYPES.BigInt, undefined, [0, -1, 2 ** 53 - 1, "9223372036854775807", "-9223372036854775808"]],
  [TYPES.Float, undefined, [0, 0.1, 5e-324, -Number.MAX_VALUE]],
  [TYPES.NVarChar, 4_000, [...texts(0, 1, 48, 49, 4_000), "😀", "\ud800", "\udc00".repeat(60)]],
  [TYPES.NVarChar, MAX, texts(0, 1, 49, 32_768, 100_000)],
  [TYPES.VarBinary, 8_000, bytes(0, 1, 8_000)],
  [TYPES.VarBinary, MAX, bytes(0, 1, 65_536, 200_000)],
];

const connection = () => new Connection({ server: "127.0.0.1" });

function bulkOf(columns, on = connection()) {
  const bulk = on.newBulkLoad("#stage", () => {});
  for (const [i, [type, length]] of columns.entries()) bulk.addColumn(`c${i}`, type, { length, nullable: true });
  return bulk;
}

async function expectDriversBytes(columns, rows) {
  const ours = Buffer.concat([...bulkRows(bulkOf(columns), rows)]);
  expect(ours.equals(await buffer(new BulkLoadPayload(bulkOf(columns), rows)))).toBe(true);
}

test.each([0, 1, 200])("%i rows of every type, with NULLs and values larger than a chunk", async (count) => {
  const rows = Array.from({ length: count }, (_, n) =>
    COLUMNS.map(([, , cells]) => cells[n % (cells.length + 1)] ?? null),
  );
  await expectDriversBytes(COLUMNS, rows);
});

test("a chunk may end at any byte of a row", async () => {
  const small = [1, "2", 0.5, "ab", "cd", ...bytes(2, 3)];
  const padded = (length) => [null, null, null, null, null, null, ...bytes(length)];
  for (let length = 65_380; length < 65_540; length++)
    await expectDriversBytes(COLUMNS, [padded(length), small, COLUMNS.map(() => null)]);
});

test.each([
  [0, 2 ** 31],
  [1, "9223372036854775808"],
])("a number past the range of column %i is not wrapped round", (column, cell) => {
  expect(() => [...bulkRows(bulkOf([COLUMNS[column]]), [[cell]])]).toThrow("out of range");
});

test("a connection sends them once the server has accepted the load, and a float keeps the sign of its zero", () => {
  const [on, payloads] = [connection(), []];
  on.makeRequest = (request, _, payload) => payloads.push(payload) === 1 && request.userCallback();
  writeBulkRows(on);
  on.execBulkLoad(bulkOf([COLUMNS[2]], on), [[-0]]);
  const [, row] = payloads[1];
  expect(row.toString("hex")).toBe("d1080000000000000080");
});
