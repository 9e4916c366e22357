import { execFile, execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { QueueClient } from "@azure/storage-queue";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { dashboardPage } from "../../lib/app/dashboard/page.ts";
import { METRICS, WORK_QUEUE } from "../../lib/azure/names.ts";
import { bundle } from "../../lib/cli/package/bundle.ts";
import { deployableConfig } from "../../lib/cli/package/deployable.ts";
import { packageApp } from "../../lib/cli/package/zip.ts";
import { useAzurite } from "../support/azurite.ts";
import { createDatabase, SERVER } from "../support/databases.ts";
import { startIngestion } from "../support/ingestion.ts";
import { MODEL_ENV } from "../support/tds-model.ts";
import { startWorker, unpackApp } from "./unpacked-app.ts";

const folder = mkdtempSync(join(tmpdir(), "rowferry-package-"));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name, content) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

const configWith = (erp) => ({
  databases: { erp, cloud: { connection: "%CLOUD_SQL%" }, spare: { connection: "Server=db;Uid=ann;Pwd='%SPARE%';" } },
  links: { orders: { from: "erp", to: "cloud", tables: ["item"], capture: "trigger", every: "1s" } },
});

describe("what cannot be deployed is refused before anything is written", () => {
  test.each([
    [{ connection: "Server=db;User Id=ann;Password=s3cret" }, /databases\.erp\.connection.*password/],
    [{ connection: "Server=db;Uid=ann; PWD = 's3cret;'" }, /password/],
    [{ connection: "%ERP_SQL%;Password=s3cret%SUFFIX%" }, /password/],
    [{ connection: "Server=db;Password=s3cret;Password=%P%" }, /password/],
    [{ connection: "Server=db;Client Secret=s3cret", agent: "north" }, /password/],
    [{ connection: "mssql://ann:s3cret@db/sales" }, /password/],
    [{ connection: "sqlserver://ann:%P%s3cret@db:1433?database=sales" }, /password/],
    [{ connection: "sqlserver://db?user+id=ann&password=s3cret&database=sales" }, /password/],
    [{ connection: "jdbc:sqlserver://db:1433;user=ann@db;password=s3cret" }, /password/],
    [{ sqlite: "erp.db" }, /cannot open a SQLite file/],
  ])("%j", async (erp, message) => {
    const options = { config: write("bad.json", JSON.stringify(configWith(erp))), out: join(folder, "bad.zip") };
    const error = await packageApp(options).catch((error) => error);
    expect(error).toMatchObject({ problem: { remedy: expect.stringMatching(message) } });
    expect(error.message).not.toContain("s3cret");
    expect(existsSync(options.out)).toBe(false);
  });

  test("a name that would overwrite some other kind of file", async () => {
    const config = write("kept.json", JSON.stringify(configWith({ connection: "%ERP_SQL%" })));
    await expect(packageApp({ config, out: config })).rejects.toThrow(/End it in \.zip/);
  });
});

test.each([
  "jdbc:sqlserver://db:1433;user=ann@db;password=%P%;encrypt=true",
  "sqlserver://ann:%P%@db:1433?database=sales",
  "sqlserver://db?user+id=ann&password=%P%&database=sales",
])("%s holds no password, and may be deployed", (connection) => {
  const config = configWith({ connection });
  expect(deployableConfig(write("url.json", JSON.stringify(config))).value).toEqual(config);
});

describe("the zip", () => {
  const newAccount = useAzurite();
  const config = configWith({ connection: "%ERP_SQL%" });
  const app = join(folder, "app");
  let files: string[];

  beforeAll(async () => {
    const saved = write("mine.json", `\uFEFF// The old password was s3cret.\r\n${JSON.stringify(config)}`);
    files = await unpackApp(saved, app);
  });

  test("holds the config without its comments, and nothing that only the command line needs", () => {
    expect(JSON.parse(readFileSync(join(app, "rowferry.json"), "utf8"))).toEqual(config);
    expect(files).toContain("host.json");
    const licences = readFileSync(join(app, "THIRD-PARTY-LICENSES.txt"), "utf8");
    expect(licences).toMatch(/^== tedious .*\n\n.*MIT/m);
    expect(licences).not.toMatch(/^== (azurite|@photostructure\/sqlite|commander|rolldown) /m);
  });

  test("holds all that loads late, but for SQLite's driver", () => {
    const late = files.filter((file) => file.startsWith("dist/chunks/")).map((file) => `./${file}`);
    const script = `
      await import(${JSON.stringify(new URL("../support/functions-core.js", import.meta.url))});
      for (const name of ${JSON.stringify(late)}) {
        await import(name).catch(({ message }) => console.log(/package '(.*?)'/.exec(message)?.[1] ?? message));
      }`;
    const options = { cwd: app, env: {}, encoding: "utf8" };
    const missing = execFileSync(process.execPath, ["--input-type=module", "--eval", script], options);
    expect(new Set(missing.trim().split("\n"))).toEqual(new Set(["@photostructure/sqlite"]));
  });

  test("can send metrics: the SDK works when bundled", async () => {
    const ingestion = await startIngestion();
    onTestFinished(ingestion.close);
    // Under node_modules, Node itself loads it, not the test runner.
    const entry = write("node_modules/telemetry/package.json", '{"type": "module"}');
    for (const [file, content] of Object.entries(await bundle({ main: resolve("dist/lib/azure/telemetry.js") }))) {
      write(`node_modules/telemetry/${file}`, content);
    }
    const { openTelemetry } = await import(join(dirname(entry), "main.js"));
    const telemetry = await openTelemetry(ingestion.connectionString);
    telemetry.heartbeat();
    await telemetry.close();
    expect(ingestion.metrics()).toEqual([{ name: METRICS.heartbeat, value: 1, max: 1 }]);
    expect([...ingestion.hosts]).toEqual(["127.0.0.1"]);
  });

  test("registers every function, and answers on its routes", async () => {
    const worker = await startWorker(app, { AzureWebJobsStorage: newAccount() });
    const names = readdirSync("functions").flatMap((file) => /^(.*)\.ts$/.exec(file)?.[1] ?? []);
    expect(await worker("names")).toEqual(names.sort());
    expect((await worker("http", "dashboard")).text).toBe(dashboardPage().body);
    expect(await worker("http", "status")).toMatchObject({ status: 200, json: { links: [{ name: "orders" }] } });
  });

  test.skipIf(!SERVER)("moves rows through its timer and its queue function (needs TEST_SQLSERVER)", async () => {
    const erp = await createDatabase(
      "sqlserver",
      "CREATE TABLE item (id int PRIMARY KEY, name nvarchar(20))",
      "INSERT INTO item VALUES (1, N'één'), (2, 'two')",
    );
    const cloud = await createDatabase("sqlserver");
    const env = { AzureWebJobsStorage: newAccount(), ERP_SQL: erp.location, CLOUD_SQL: cloud.location };
    const setup = ["dist/lib/cli/main.js", "setup", "--yes", "--config", join(folder, "mine.json")];
    await promisify(execFile)(process.execPath, setup, { env: { ...env, ...MODEL_ENV } });

    const worker = await startWorker(app, env);
    const queue = new QueueClient(env.AzureWebJobsStorage, WORK_QUEUE);
    await queue.createIfNotExists();
    async function rowsAfterATurn() {
      await worker("timer", "capture");
      for (const message of (await queue.receiveMessages({ numberOfMessages: 32 })).receivedMessageItems) {
        await worker("queue", "apply", Buffer.from(message.messageText, "base64").toString());
        await queue.deleteMessage(message.messageId, message.popReceipt);
      }
      return (await cloud.rows("SELECT id, name FROM item ORDER BY id")).join(" ");
    }
    await expect.poll(rowsAfterATurn).toBe("1,één 2,two");
    await erp.exec(
      "DELETE FROM item WHERE id = 1; UPDATE item SET name = 'deux'; INSERT INTO item VALUES (3, 'three')",
    );
    await expect.poll(rowsAfterATurn).toBe("2,deux 3,three");
  });
});
