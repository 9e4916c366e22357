/** Begins the list of given rows for a table that was loaded without one, or under another filter. */
import { collect } from "../../model/chunks.ts";
import type { Position } from "../protocol/position.ts";
import type { SourceTable } from "../schema/source-table.ts";
import type { Reading } from "./reading.ts";
import type { ChangeReader, Reload } from "./sources/change-source.ts";

interface Planned {
  readonly table: SourceTable;
  readonly opening?: Position;
  readonly reader: ChangeReader;
  readonly reload?: Reload;
}

/**
 * The target has the slice as it was at the last batch, and of that the source knows only the rows that are still in
 * it. So if others may have left, the table is reloaded, which removes them without naming any key. Returns that reload,
 * or the one that was planned.
 */
export async function withList(reading: Reading, planned: Planned): Promise<Reload | undefined> {
  const { given, snapshot } = reading;
  const { table, opening, reload } = planned;
  const listing = given.listing(table);
  if (!listing || !opening?.following || opening.listed === listing) return reload;
  await given.noteSlice(snapshot, table);
  if (reload?.purpose === "reload" || !(await mayHaveLostRows(reading, planned))) return reload;
  const reason = "the rows that its target has been given are not all known";
  return { purpose: "reload", reason, following: true, mostlyThere: true };
}

async function mayHaveLostRows({ context, given, snapshot }: Reading, planned: Planned): Promise<boolean> {
  const { table, opening, reader } = planned;
  // A branch goes on syncing the rows that it was given under a wider filter.
  if (!reader.departures || (context.link.twoWay && opening?.shape !== table.shape)) return true;
  const gone = await collect(reader.departures(table));
  return (await given.among(snapshot, table, gone)).length < gone.length;
}
