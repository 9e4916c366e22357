// `except`, and the tables of migration tools.
import { describe, expect, test } from "vitest";
import { runPlan } from "../../lib/app/setup.ts";
import { optionsOf } from "../../lib/sync/protocol/definition.ts";
import { covers } from "../../lib/sync/schema/rules.ts";
import { ENGINES } from "../support/databases.ts";
import { renameTable } from "../support/migrations.ts";
import { DEFAULT_SITES, hubAndBranch } from "../support/offices.ts";
import { oneLink } from "../support/world.ts";

const table = (name, more = "") =>
  `CREATE TABLE ${name} (id int NOT NULL PRIMARY KEY${more}); INSERT INTO ${name} (id) VALUES (1)`;
const tablesIn = async ({ adapter }) =>
  (await adapter.describe())
    .flatMap(({ name, view }) => (view || name.schema === "rowferry" ? [] : name.name.toLowerCase()))
    .sort();

test.each([
  ["log", "audit.Log", true],
  ["dbo.log", "audit.Log", false],
  ["dbo.log", ".Log", true],
  ["audit.*", "audit.Log", true],
  ["audit.*", ".Log", false],
  ["*.log", ".Log", true],
  ["tmp_*", "dbo.TMP_1", true],
  ["*_old", "dbo.a_older", false],
  ["a+b", "dbo.aab", false],
  ["dbo.[a*]", "dbo.ab", false],
  ["dbo.[a*]", "dbo.a*", true],
])("the entry %s covers %s: %s", (text, full, expected) => {
  const [schema, name] = full.split(".");
  expect(covers(text, { schema, name })).toBe(expected);
});

describe.each(ENGINES)("except on %s", (engine) => {
  const SCHEMA = [table("item"), table("secret"), table("tmp_a"), table("tmp_b"), "CREATE TABLE visit (n int NULL)"];
  const made = (link) => oneLink([engine, engine], SCHEMA, { link });

  test("leaves out names and patterns, now and later, unless an entry names the table", async () => {
    const link = { tables: ["*", "tmp_b"], except: ["Secret", "visit", "tmp_*", "x_*"], schemaChanges: "all" };
    const { source, target, world } = await made(link);
    expect((await world.plan()).notes).toContainEqual(expect.stringContaining("x_*, which matches no table"));
    await (await world.setup()).sync();
    await source.exec(table("x_1"), table("later"));
    expect(await world.sync()).toMatchObject({ attention: [] });
    expect(await world.verify()).toMatchObject({ equal: true });
    await source.exec(renameTable(source, "secret", "private"));
    expect(await world.sync()).toMatchObject({ attention: [{ kind: "setup" }] });
    expect(await tablesIn(target)).toEqual(["item", "later", "tmp_b"]);
  });

  test("a table that comes into except leaves the link at the next setup, and keeps its rows", async () => {
    const { source, target, world, options } = await made({ except: ["visit"] });
    await (await world.setup()).sync();
    world.configure({ main: { ...options, except: ["visit", "secret"] } });
    expect((await world.settle())[0]).toMatchObject({ code: "setup-outdated" });
    await world.setup();
    await source.exec("INSERT INTO secret VALUES (2)");
    await world.sync();
    expect(await target.rows("SELECT id FROM secret")).toEqual([[1]]);
  });

  test.each([
    [{ except: ["visit", "secert"] }, "no table secert, which `except` names. Did you mean secret?"],
    [{ except: ["visit"], tables: ["item"] }, "`tables` has none"],
    [{ except: ["*"] }, "is left out"],
  ])("setup refuses %j", async (link, message) => {
    const { problems } = await (await made(link)).world.plan();
    expect(problems.map(({ cause, remedy }) => `${cause} ${remedy}`).join()).toContain(message);
  });
});

describe.each(DEFAULT_SITES)("migration tools' tables, hub on %s, branch on %s", (...sites) => {
  const hub = [
    table("item"),
    table("__EFMigrationsHistory"),
    table("knex_migrations"),
    table("migrations", ", herd int NULL"),
  ];

  test("a two-way wildcard leaves them out unless they are named", async () => {
    const link = { ids: "keep", tables: ["*", "knex_migrations"], schemaChanges: "all" };
    const made = await hubAndBranch(sites, { hub }, link);
    expect((await made.world.plan()).notes).toContainEqual(
      expect.stringMatching(/leaves out \S*__EFMigrationsHistory,/i),
    );
    await (await made.world.setup()).sync();
    await made.hub.exec(table("alembic_version"));
    expect(await made.world.sync()).toMatchObject({ attention: [] });
    expect(await tablesIn(made.branch)).toEqual(["item", "knex_migrations", "migrations"]);
  });

  test("a link that has one under a wildcard goes on with it, until setup lets it go with its rows", async () => {
    const made = await hubAndBranch(sites, { hub: hub.slice(0, 2) }, { ids: "keep", tables: ["*"] });
    const { world, branch } = made;
    // An earlier release chose the tables as if each were named, and recorded the options of the wildcard.
    const { tables } = world.link().link;
    const named = Object.assign([...tables, { ...tables[0], name: "__EFMigrationsHistory" }], {
      map: (each) => tables.map(each),
    });
    world.link().link.tables = named;
    expect(optionsOf(world.link().link)).toBe(optionsOf({ ...world.link().link, tables }));
    // Babelfish lists the new table in lower case, which only the command's second plan can know.
    await runPlan(await world.plan(), () => world.plan());
    world.configure({ main: made.options });
    await made.hub.exec("INSERT INTO __EFMigrationsHistory VALUES (2)");
    await world.sync();
    await world.setup();
    await made.hub.exec("INSERT INTO __EFMigrationsHistory VALUES (3)");
    expect(await world.sync()).toMatchObject({ attention: [] });
    expect(await branch.rows("SELECT id FROM __EFMigrationsHistory ORDER BY id")).toEqual([[1], [2]]);
  });
});

test("a one-way wildcard carries a migration tool's table, which describes the copy too", async () => {
  const { target, world } = await oneLink(["sqlite", "sqlite"], [table("flyway_schema_history")]);
  await (await world.setup()).sync();
  expect(await tablesIn(target)).toEqual(["flyway_schema_history"]);
});
