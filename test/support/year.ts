// A year of an application's life at a shop, which has a one-way copy and a two-way branch.
import { expect } from "vitest";
import { createDatabase, serverHas } from "./databases.ts";
import { alterColumn, columnsOf, rebuild, renameColumn } from "./migrations.ts";

export const TABLES = ["customer", "sale", "product", "coupon"];
const PRODUCT = "id int NOT NULL PRIMARY KEY, title nvarchar(20) NOT NULL, stock int NOT NULL";
const schemaWith = (required) => [
  `CREATE TABLE customer (id int NOT NULL PRIMARY KEY, fax nvarchar(10) ${required}, label nvarchar(10) ${required}, code int NOT NULL, visits int NOT NULL)`,
  "CREATE TABLE sale (id int NOT NULL PRIMARY KEY, customer int NOT NULL REFERENCES customer (id), amount int NOT NULL)",
  `CREATE TABLE product (${PRODUCT})`,
  "INSERT INTO customer VALUES (1, 'f1', 'first', 1, 0); INSERT INTO product VALUES (1, 'tea', 0), (2, 'jam', 0)",
];

export async function openShop(engine, options) {
  const required = engine === "sqlite" || (await serverHas("a change of nullability")) ? "NOT NULL" : "NULL";
  const [shop, copy, branch] = [
    await createDatabase(engine, ...schemaWith(required)),
    await createDatabase(engine),
    await createDatabase(engine),
  ];
  const shared = { from: "shop", tables: ["*"], schemaChanges: "all", ...options };
  const links = {
    copy: { ...shared, to: "copy" },
    branch: { ...shared, to: "branch", twoWay: "hubWins", ids: "keep" },
  };

  /** What the application puts in a new customer, as its migrations leave the table. */
  const customer: Record<string, string> = { fax: "'fax'", label: "'name'", visits: "0" };
  let id = 1;
  const work = async () => {
    id++;
    await shop.exec(`
        INSERT INTO customer (id, code, ${Object.keys(customer)}) VALUES (${id}, ${id}, ${Object.values(customer)});
        INSERT INTO sale (id, customer, amount) VALUES (${id}, ${id}, ${id});
        DELETE FROM sale WHERE id = ${id - 3};
        UPDATE product SET stock = stock + 1 WHERE id = 1`);
    await branch.exec(`
        INSERT INTO sale (id, customer, amount) VALUES (${1000 + id}, 1, ${id});
        UPDATE customer SET visits = visits + 1 WHERE id = 1`);
  };

  /** Each month's event. `untilBlocked` lets rowferry run until the copy has refused a row. */
  const months = (untilBlocked) => [
    () => copy.exec("CREATE UNIQUE INDEX one_code ON customer (code)"),
    async () => {
      await shop.exec(
        "ALTER TABLE customer ADD tier int NOT NULL DEFAULT 1",
        "UPDATE customer SET tier = 2 WHERE id = 1",
      );
      customer.tier = "3";
    },
    async () => {
      await shop.exec(
        ...alterColumn(shop, "customer", `label nvarchar(10) ${required}`, `label nvarchar(40) ${required}`),
      );
      customer.label = "'a name of more than ten letters'";
    },
    async () => {
      await shop.exec(...alterColumn(shop, "customer", `label nvarchar(40) ${required}`, "label nvarchar(40) NULL"));
      customer.label = "NULL";
    },
    async () => {
      await shop.exec(renameColumn(shop, "customer", "label", "full_name"));
      delete customer.label;
      customer.full_name = "'renamed'";
    },
    async () => {
      await shop.exec("ALTER TABLE customer DROP COLUMN fax");
      delete customer.fax;
    },
    async () => {
      await shop.exec(`UPDATE customer SET code = 1 WHERE id = ${id}`);
      const mistaken = id;
      await untilBlocked();
      await work();
      await shop.exec("ALTER TABLE customer ADD born date NULL");
      await untilBlocked();
      await shop.exec(`UPDATE customer SET code = id WHERE id = ${mistaken}`);
    },
    () =>
      shop.exec(
        "CREATE TABLE coupon (id int NOT NULL PRIMARY KEY, worth int NOT NULL)",
        "INSERT INTO coupon VALUES (1, 5)",
      ),
    () =>
      shop.exec(
        ...rebuild(shop, "product", `${PRODUCT}, price int NULL`, "id, title, stock"),
        "DELETE FROM product WHERE id = 2",
      ),
    () => branch.exec("INSERT INTO coupon VALUES (2, 10); INSERT INTO product VALUES (3, 'bun', 0, 4)"),
    () => shop.exec("ALTER TABLE sale ADD paid int NULL", renameColumn(shop, "coupon", "worth", "discount")),
    () => shop.exec("UPDATE sale SET paid = amount WHERE id < 1000"),
  ];

  const expectEqual = async () => {
    for (const site of [copy, branch]) {
      for (const table of TABLES) {
        const columns = await columnsOf(shop, table);
        const all = `SELECT ${columns} FROM ${table} ORDER BY id`;
        expect(await site.rows(all)).toEqual(await shop.rows(all));
        expect((await columnsOf(site, table)).filter((name) => name !== "fax")).toEqual(columns);
      }
      expect(await site.rows("SELECT fax FROM customer WHERE id = 1")).toEqual([["f1"]]);
    }
    expect(await shop.rows("SELECT visits FROM customer WHERE id = 1")).toEqual([[id - 1]]);
    expect(await shop.rows("SELECT COUNT(*) FROM sale WHERE id > 1000")).toEqual([[id - 1]]);
    expect(await shop.rows("SELECT id FROM product ORDER BY id")).toEqual([[1], [3]]);
  };

  return { databases: { shop, copy, branch }, links, work, months, expectEqual };
}
