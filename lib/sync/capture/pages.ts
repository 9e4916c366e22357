/** Reads a table page by page, for a load, a reload or a verification. */
import { collect } from "../../model/chunks.ts";
import type { Range } from "../../model/database.ts";
import { type Key, pick, type Row, sizeOf } from "../../model/values.ts";
import { AdaptivePageSize } from "../protocol/page-size.ts";
import type { Scan } from "../protocol/position.ts";
import { keyPositions, namesOf, orderOf, rowDigester } from "../schema/linked-table.ts";
import type { SourceTable } from "../schema/source-table.ts";
import type { SectionWriter } from "./batch-writer.ts";
import { keyChecker } from "./keys.ts";
import type { Reading, Sender } from "./reading.ts";

/** What a batch may still spend on pages. */
interface Budget {
  rows: number;
  bytes: number;
}

/** Reads the next page of a scan, and returns where that leaves it; undefined once it has ended. */
export async function readPage(
  reading: Reading,
  table: SourceTable,
  opening: Scan,
  budget: Budget,
): Promise<Scan | undefined> {
  const { context, snapshot, writer, comparer } = reading;
  const [scan, ranges] = await comparer.rangesOf(reading, opening);
  const section = writer.section(table);
  const send = scan.grain
    ? await comparer.hashSender(reading, table, section, scan)
    : rowSender(reading, table, section, scan);
  let { after, range = 0, rows = 0 } = scan;
  after &&= table.masker?.unseal(after) ?? after;

  while (range < ranges.length && budget.rows > 0 && budget.bytes > 0) {
    const bytesBefore = section.bytes;
    const sent = await send({ ...ranges[range], ...(after && { after }) }, budget.rows);
    budget.rows -= sent.cost ?? sent.rows;
    budget.bytes -= section.bytes - bytesBefore;
    rows += sent.rows;
    after = sent.last;
    if (!after) range++;
  }

  after &&= table.masker?.seal(after) ?? after;
  const { id, purpose, initial, asked, grain, pages = 0, within } = scan;
  const ended = range === ranges.length;
  const round = grain ? { page: pages, ends: ended, order: orderOf(table.projection.key) } : undefined;
  const page = { id, purpose, initial, asked, first: !scan.begun, last: ended && !round, round };
  const expected = scan.begun || page.last ? scan.expected : await snapshot.estimateRows(table.projection);
  // Hashes count their last range as a full one.
  if (round && expected) rows = Math.min(rows, expected);
  await section.close({ page: { ...page, rows, expected, within: within?.digest } });
  if (page.last && purpose === "reload") await reading.given?.noteReloaded(snapshot, table);
  if (page.last) return undefined;
  const moved = { ...scan, begun: true, after, expected, pages: round && pages + 1 };
  if (!ended) return { ...moved, rows, range: range || undefined };
  return { ...moved, rows: undefined, range: undefined, awaits: { batch: writer.batch.number, at: context.now() } };
}

/** A page of hashes covers this many times the bytes of a page of rows, since none of them leaves the database. */
const BYTES_FACTOR = 32;
const SAMPLED_ROWS = 8;

/** How many of a table's rows one statement should hash. It reads a few to see how large they are. */
export async function rowsToHash({ snapshot, context }: Reading, table: SourceTable, after?: Key): Promise<number> {
  const { pageBytes, pageRows } = context.limits;
  const sample = await collect(snapshot.scan(table.projection, { after, limit: SAMPLED_ROWS }));
  const bytes = sample.reduce((sum, row) => sum + sizeOf(row), 1);
  return Math.max(1, Math.min(pageRows, Math.floor((pageBytes * BYTES_FACTOR * Math.max(1, sample.length)) / bytes)));
}

function rowSender(reading: Reading, table: SourceTable, section: SectionWriter, { purpose }: Scan): Sender {
  const { link, limits } = reading.context;
  const positions = keyPositions(table);
  const check = table.checksKeys ? keyChecker(link, table) : undefined;
  const digestOf = rowDigester(link, table, namesOf(table.columns));
  const pageSize = new AdaptivePageSize(limits.pageBytes, limits.pageRows);
  return async (range, most) => {
    const limit = Math.min(pageSize.rows, most);
    const bytesBefore = section.bytes;
    let rows = 0;
    let last: Key | undefined;
    for await (const chunk of await nextRows(reading, table, { ...range, limit })) {
      check?.(chunk);
      if (purpose === "verify")
        await section.add(
          "digests",
          (table.masker?.stream("upserts", chunk) ?? chunk).map((row) => [...pick(row, positions), digestOf(row)]),
        );
      else await section.add("upserts", chunk);
      rows += chunk.length;
      last = pick(chunk.at(-1) as Row, positions);
    }
    pageSize.learn(rows, section.bytes - bytesBefore);
    return { rows, last: rows < limit ? undefined : last };
  };
}

/** Where rows may share a key, a page takes all of those with its last one, or the next page would skip them. */
async function nextRows(
  { snapshot }: Reading,
  { projection, enforced, keyless }: SourceTable,
  range: Range,
): Promise<AsyncIterable<Row[]>> {
  // guard: whole period
  if (enforced && !keyless) return snapshot.scan(projection, range);
  const keys = await collect(snapshot.scan({ ...projection, columns: projection.key }, range));
  return snapshot.scan(projection, { after: range.after, through: keys.at(-1) ?? range.through });
}
