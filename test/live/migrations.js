/** The hub's migrations. Each returns what the ledger is to note once it has committed. */

const MIGRATED = ["product", "customer", "member"];
const MOST_EXTRAS = 4;

async function add(work, table) {
  const { ledger, database } = work;
  const field = `extra${ledger.nextNumber()}`;
  await database.query(`ALTER TABLE ${table} ADD ${field} varchar(40)`);
  for (let fills = work.random.pick([0, 10]); fills > 0; fills--) {
    const row = await work.pick(table);
    if (row) await work.update(table, row, { [field]: work.newValue() });
  }
  return () => ledger.extras.push({ table, field, column: field });
}

async function rename({ ledger, database }, extra) {
  const column = `${extra.field}_${ledger.nextNumber()}`;
  await database.renameColumn(extra.table, extra.column, column);
  return () => Object.assign(extra, { column });
}

async function drop({ ledger, database }, extra) {
  await database.query(`ALTER TABLE ${extra.table} DROP COLUMN ${extra.column}`);
  return () => {
    ledger.extras.splice(ledger.extras.indexOf(extra), 1);
    ledger.dropped.add(extra.field);
  };
}

/** The new column takes the old one's place and type, as a renamed one would. */
async function replace(work, extra) {
  const notes = [await drop(work, extra), await add(work, extra.table)];
  return () => {
    for (const note of notes) note();
  };
}

export function migrate(work) {
  const { ledger, random } = work;
  if (ledger.extras.length < random.between(1, MOST_EXTRAS)) return add(work, random.pick(MIGRATED));
  return random.pick([rename, rename, replace, replace, drop])(work, random.pick(ledger.extras));
}
