const own = ({ engine }, table) => `rowferry${engine === "sqlite" ? "_" : "."}${table}`;

/** How many notes a database holds of each of these kinds, leaving out those that it has none of. */
export async function countNotes(database, ...kinds) {
  const counts = {};
  for (const [shelf, count] of await database.rows(
    `SELECT shelf, COUNT(*) FROM ${own(database, "notes")} GROUP BY shelf`,
  )) {
    const kind = shelf.replace(/ [\w-]{22}$/, "");
    if (kinds.includes(kind)) counts[kind] = (counts[kind] ?? 0) + Number(count);
  }
  return counts;
}

/** The kinds that have an entry for each row. */
export const ROW_NOTES = ["bases", "ids", "source ids", "tallies", "withheld", "origins"];

export const notesText = async (database) =>
  JSON.stringify(await database.rows(`SELECT body FROM ${own(database, "notes")}`));
