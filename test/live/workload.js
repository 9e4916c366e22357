/** What the applications do, each as a function of a `Transaction`. */
import { HUB, REFUSED, SITES, TABLES } from "./schema.js";

/** Few, so that two sites often change a total by the same amount. */
const AMOUNTS = [10, 25, 25, 40];

const anyStore = ({ random }) => random.between(1, SITES.length - 1);
const ownStore = (work) => (work.site === HUB ? anyStore(work) : work.store);
const addLine = (work, sale) => work.insert("line", sale, { amount: work.random.pick(AMOUNTS) });

/** Does nothing if the site has none of the rows that it looks for. */
const withRow = (tables, act) => async (work) => {
  const table = work.random.pick(tables);
  const row = await work.pick(table);
  if (row) await act(work, row, table);
};

async function addSale(work, customer) {
  const sale = await work.insert("sale", customer);
  for (let lines = work.random.between(1, 3); lines > 0; lines--) await addLine(work, sale);
}

async function addCustomer(work) {
  await addSale(work, await work.insert("customer", ownStore(work)));
}

async function addReport(work) {
  const report = await work.insert("report", ownStore(work));
  for (let remarks = work.random.between(0, 2); remarks > 0; remarks--) await work.insert("remark", report);
}

const addMember = (work) => work.insert("member", ownStore(work));
const addProduct = (work) => work.insert("product");

function edit(work, row, table) {
  const fields = Object.keys(work.fieldsOf(row)).filter((field) => field !== "moved");
  const chosen = [work.random.pick(fields), ...fields.filter(() => work.random.chance(0.25))];
  return work.update(table, row, Object.fromEntries(chosen.map((field) => [field, work.newValue()])));
}

/** After a conflict, a report may be in two stores. */
async function moveTo(work, row, table, store) {
  const there = await work.database.query(`SELECT tag FROM ${table} WHERE tag = '${row.tag}' AND store = ${store}`);
  if (there.length === 0) await work.move(table, row, store);
}

/** Store 0 is the hub's own, and in no branch's slice. */
async function move(work, row, table) {
  if (table === "sale") {
    const customer = await work.pick("customer");
    if (customer && customer.id !== row.customer_id) await work.move(table, row, customer);
  } else {
    await moveTo(work, row, table, work.random.pick([...SITES.keys()]));
  }
}

/** Held rows go out with every batch, so the application first corrects all but a few of them. */
async function enterRefused(work) {
  const table = work.random.pick(["customer", "member"]);
  const refused = await work.database.query(`SELECT * FROM ${table} WHERE note LIKE '${REFUSED}%'`);
  const note = work.newValue(REFUSED);
  if (refused.length > 1) return work.update(table, work.random.pick(refused), { note: work.newValue() });
  const row = work.random.chance(0.5) && (await work.pick(table));
  await (row ? work.update(table, row, { note }) : work.insert(table, work.store, { note }));
}

/** A new row that is handed over before it has been sent is held, and so is corrected in the same way. */
async function takeBack(work) {
  const table = work.random.pick(["customer", "member", "report"]);
  const away = await work.database.query(`SELECT * FROM ${table} WHERE store <> ${work.store} ORDER BY changed`);
  if (away.length > 1) await moveTo(work, away[0], table, work.store);
}

const changeAmount = (work, line) =>
  work.update("line", line, { note: work.newValue() }, { amount: work.random.pick(AMOUNTS) });
const count = (work, row, table) => work.add(table, row, work.random.pick([-5, -1, 1, 5]));
const remove = (work, row, table) => work.delete(table, row);

const ACTIONS = [
  { weight: 6, act: addCustomer },
  { weight: 4, act: addReport },
  { weight: 4, act: addMember },
  { weight: 1, act: addProduct },
  { weight: 6, act: withRow(["customer"], addSale) },
  { weight: 10, act: withRow(["sale"], addLine) },
  { weight: 3, act: withRow(["report"], (work, report) => work.insert("remark", report)) },
  { weight: 32, act: withRow(Object.keys(TABLES), edit) },
  { weight: 4, act: withRow(["line"], changeAmount) },
  { weight: 10, part: "counters", act: withRow(["product", "customer"], count) },
  { weight: 6, part: "deletes", act: withRow(["line", "line", "remark", "member"], remove) },
  { weight: 7, part: "families", act: withRow(["customer", "sale", "sale", "sale", "report"], remove) },
  { weight: 12, part: "moves", at: "hub", act: withRow(["customer", "customer", "sale", "member"], move) },
  { weight: 3, part: "handovers", at: "branch", act: withRow(["customer", "customer", "sale", "member"], move) },
  { weight: 3, part: "handovers", at: "branch", act: takeBack },
  { weight: 2, part: "keys", at: "branch", act: withRow(["report"], move) },
  { weight: 2, part: "hub-keys", at: "hub", act: withRow(["report"], move) },
  { weight: 1, part: "held", at: "branch", act: enterRefused },
];

/** Each as often as its weight. */
export function actionsAt(site, parts) {
  const role = site === HUB ? "hub" : "branch";
  return ACTIONS.filter(({ part, at = role }) => at === role && (!part || parts.has(part))).flatMap(({ weight, act }) =>
    Array(weight).fill(act),
  );
}

/** What the hub holds before the link exists. */
export async function openShop(work) {
  for (let i = 0; i < 12; i++) for (const add of [addProduct, addCustomer, addReport, addMember]) await add(work);
}

export const importRows = (rows) => async (work) => {
  for (let i = 0; i < rows; i++) await work.insert(i % 2 ? "customer" : "member", work.store);
  for (const entry of work.entries) entry.imported = true;
};
