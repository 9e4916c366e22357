// A function app that starts with a setting that is not right yet, and is restarted once it is.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { byConnectionString } from "../../lib/azure/account.ts";
import { AzureStorage } from "../../lib/azure/storage.ts";
import { startWorker } from "../deploy/unpacked-app.ts";
import { useAzurite } from "../support/azurite.ts";
import { createDatabase, ENGINES, scratchFolder } from "../support/databases.ts";
import { MODEL_ENV } from "../support/tds-model.ts";

const newAccount = useAzurite();

test.each(ENGINES)(
  "a %s link waits for its target's setting, and then needs no replay",
  async (engine) => {
    const erp = await createDatabase(
      engine,
      "CREATE TABLE pay (id int NOT NULL PRIMARY KEY)",
      "INSERT INTO pay VALUES (1)",
    );
    const cloud = await createDatabase(engine, "CREATE TABLE pay (id int NOT NULL PRIMARY KEY)");
    const databases = { erp: erp.config, cloud: { [Object.keys(cloud.config)[0]]: "%CLOUD%" } };
    const links = { pay: { from: "erp", to: "cloud", tables: ["pay"], capture: "trigger" } };
    const env = { AzureWebJobsStorage: newAccount(), ROWFERRY_CONFIG: join(scratchFolder(), "rowferry.json") };
    writeFileSync(env.ROWFERRY_CONFIG, JSON.stringify({ databases, links }));
    const setup = ["dist/lib/cli/main.js", "setup", "--yes", "--config", env.ROWFERRY_CONFIG];
    await promisify(execFile)(process.execPath, setup, { env: { ...env, ...MODEL_ENV, CLOUD: cloud.location } });
    const queue = new AzureStorage(byConnectionString(env.AzureWebJobsStorage)).queue(undefined);

    /** Restarts the app. The result runs its timer and its queue function, and gives the link's status. */
    async function restart(CLOUD) {
      const worker = await startWorker(".", { ...env, CLOUD });
      return async () => {
        await worker("timer", "capture");
        for (const { message, remove } of await queue.receive(32, 60)) {
          await worker("queue", "apply", JSON.stringify(message));
          await remove();
          // A copy stands for the timer's later announcement.
          if (message.task === "apply") await queue.send({ ...message, id: randomUUID() });
        }
        return (await worker("http", "status")).json.links[0];
      };
    }

    for (const [value, cause] of [
      ["@Microsoft.KeyVault(VaultName=v;SecretName=CLOUD)", /CLOUD, which refers to a secret/],
      [undefined, /CLOUD, which is not set/],
      ...(engine === "sqlserver" ? [["Server=db;Pasword=x", /unknown keyword Pasword/]] : []),
    ]) {
      await expect.poll(await restart(value)).toMatchObject({ state: "waiting", cause: expect.stringMatching(cause) });
    }
    await expect.poll(await restart(cloud.location)).toMatchObject({ state: "ok" });
    expect(await cloud.rows("SELECT id FROM pay")).toEqual([[1]]);
  },
  180_000,
);
