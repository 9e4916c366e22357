/** Reads a user's log into a batch. */

import { collect } from "../../../model/chunks.ts";
import type { LogEntry, UserLog } from "../../../model/database.ts";
import { identical, sizeOf } from "../../../model/values.ts";
import { AdaptivePageSize } from "../../protocol/page-size.ts";
import type { SourceTable } from "../../schema/source-table.ts";
import type { Reading } from "../reading.ts";
import { historyRow, interpreter, type Understood } from "./log-entries.ts";
import { LogCursor, type LogPosition } from "./log-position.ts";
import { FoldedRows, mayCut } from "./log-rows.ts";

/** Roughly what a folded row takes in memory beside its values. */
const FOLDED_ROW_BYTES = 200;

/**
 * Sends a user's log from the position on, and says whether there is more. Of a table that is not `sending` only
 * history is sent, because a scan is about to bring its rows.
 */
export async function readLog(
  reading: Reading,
  log: UserLog,
  tables: readonly SourceTable[],
  position: LogPosition,
  sending: ReadonlySet<SourceTable>,
): Promise<{ position: LogPosition; more: boolean }> {
  const { context, snapshot } = reading;
  const { backlogBytes, pageRows, backlogRows, rowBytes } = context.limits;
  const interpret = interpreter(tables, await snapshot.catalog([]));
  const cursor = new LogCursor(position, context.now());
  const byTable = new Map(tables.map((table) => [table, new FoldedRows(reading, table)]));
  const [anyTable] = byTable.values();
  const isSliced = tables.some((table) => reading.given?.lists(table));
  const replays = log.fields.includes("value");
  let [bytes, rows, more, uncut] = [0, 0, false, false];
  let previous: LogEntry | undefined;

  const understand = (entry: LogEntry): Understood | undefined => {
    const meaning = interpret(entry);
    return meaning && "table" in meaning ? meaning : undefined;
  };
  // Trying a cut reads the rest of the log, so a rest that is very long is not tried.
  const mayCutAt = async ({ id }: LogEntry): Promise<boolean> => {
    const [rest = 0] = await log.count([[id, Number.MAX_SAFE_INTEGER]]);
    return rest <= backlogRows && mayCut(entriesFrom(reading, log, id), understand, byTable);
  };

  for await (const entries of entriesFrom(reading, log, (cursor.lastId ?? -Infinity) + 1)) {
    for (const entry of entries) {
      // A long log of values is cut into batches, between rows. A log of keys never is: its rows are read as they are
      // now, and are consistent only all together.
      if (replays && (bytes >= backlogBytes || rows >= pageRows) && !sameRow(entry, previous)) {
        // What memory cannot hold is cut wherever that falls. The target may then refuse it, which loses nothing.
        more = uncut ? bytes + rows * FOLDED_ROW_BYTES >= rowBytes : await mayCutAt(entry);
        if (more) break;
        uncut = true;
      }
      cursor.advance(entry);
      previous = entry;

      const meaning = interpret(entry);
      if (!meaning) continue;
      if (!("table" in meaning)) {
        // An entry that is not understood may be of a row outside the slice, so only its cause leaves.
        const [name, , cause] = meaning;
        if (sending.size > 0) await anyTable?.section.add("rejects", [isSliced ? [name, "", cause, "{}"] : meaning]);
        continue;
      }
      const folded = byTable.get(meaning.table) as FoldedRows;
      if (meaning.table.rule.history) await folded.section.add("history", [historyRow(entry, meaning, context.now())]);
      if (!sending.has(meaning.table)) continue;
      if (folded.add(meaning, entry.value ?? null)) rows++;
      bytes += sizeOf([entry.value ?? null]);
    }
    if (more) break;
    if (!replays) for (const folded of byTable.values()) await folded.send();
  }

  for (const folded of byTable.values()) {
    await folded.send();
    await folded.section.close();
  }
  return { position: cursor.position, more };
}

const sameRow = (a: LogEntry, b?: LogEntry): boolean => a.table === b?.table && identical(a.key, b.key);

/** Pages are read whole, so that the caller may stop at any entry. */
async function* entriesFrom({ context }: Reading, log: UserLog, first: number): AsyncIterable<LogEntry[]> {
  const pageSize = AdaptivePageSize.forPart(context.limits);
  for (let next = Math.max(first, Number.MIN_SAFE_INTEGER); ; ) {
    const limit = pageSize.rows;
    const entries = await collect(log.entries(next, limit));
    yield entries;
    if (entries.length < limit) return;
    next = (entries.at(-1) as LogEntry).id + 1;
    pageSize.learnFrom(entries.map(({ value = null, old = null, key }) => [key, value, old]));
  }
}
