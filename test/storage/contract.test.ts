// What every storage must do: the embedded one, Azure Storage on Azurite, and the one in memory that other tests use.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadConfig } from "../../lib/app/config/load.ts";
import { poisonDepth, replay } from "../../lib/app/poison.ts";
import { drive, syncOnce } from "../../lib/app/runner/runner.ts";
import { openApp } from "../../lib/app/wiring.ts";
import { byConnectionString } from "../../lib/azure/account.ts";
import { AzureStorage } from "../../lib/azure/storage.ts";
import { Refused } from "../../lib/model/errors.ts";
import { LIMITS } from "../../lib/model/limits.ts";
import { planSetup } from "../../lib/sync/setup/plan.ts";
import { useAzurite } from "../support/azurite.ts";
import { createDatabase, scratchFolder } from "../support/databases.ts";
import { MemoryStorage } from "../support/memory-storage.ts";
import { openEmbedded } from "../support/storage.ts";

const newAccount = useAzurite();
const LINK = "orders:erp:cloud";
const MESSAGE = { format: 1, task: "apply", link: LINK, lane: "main", batch: 7, id: "abc" };
const NEVER = new AbortController().signal;

const STORAGES = {
  embedded: (limits) => openEmbedded(undefined, limits),
  azure: (limits) => new AzureStorage(byConnectionString(newAccount()), limits),
  memory: () => new MemoryStorage(),
};

const opener =
  (kind) =>
  async (limits = {}) => {
    const storage = await STORAGES[kind]({ ...LIMITS, ...limits });
    return { storage, blobs: storage.blobs(LINK, "main"), entities: storage.entities(LINK) };
  };

async function list(blobs, prefix) {
  const found = [];
  for await (const blob of blobs.list(prefix)) found.push(blob);
  return found;
}

const values = async (entities) => new Map([...(await entities.read())].map(([key, { json }]) => [key, json]));

describe.each(Object.keys(STORAGES))("%s", (kind) => {
  const open = opener(kind);

  test("a missing container reads as empty", async () => {
    const { blobs } = await open();
    expect(await blobs.read("a")).toBeUndefined();
    expect(await list(blobs, "")).toEqual([]);
    await blobs.remove("a");
  });

  test("of racers for a name exactly one wins, even while the container is being created", async () => {
    const { blobs } = await open();
    const won = await Promise.all(Array.from({ length: 10 }, (_, i) => blobs.create("1", `racer ${i}`)));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect(await blobs.read("1")).toBe(`racer ${won.indexOf(true)}`);
  });

  test("a listing is in order, and keeps to its prefix, lane and link", async () => {
    const { blobs, storage } = await open();
    for (const name of ["m/2", "m/1", "m/3", "p/1"]) await blobs.put(name, "");
    await storage.blobs(LINK, "up").put("m/4", "");
    await storage.blobs(LINK.toUpperCase(), "main").put("m/5", "");
    await blobs.remove("m/3");
    const found = await list(blobs, "m/");
    expect(found.map(({ name }) => name)).toEqual(["m/1", "m/2"]);
    expect(found[0].writtenAt).toBeCloseTo(Date.now(), -6);
  });

  test("text comes back exactly, and a second put replaces it", async () => {
    const { blobs } = await open();
    const text = `\ufeff\0é😀${"row,".repeat(100_000)}`;
    await blobs.put("a/b", text);
    expect(await blobs.read("a/b")).toBe(text);
    await blobs.put("a/b", Buffer.from("é表😀"));
    expect(await blobs.read("a/b")).toBe("é表😀");
    await blobs.put("a/b", "");
    expect([await blobs.create("a/b", "x"), await blobs.read("a/b")]).toEqual([false, ""]);
  });

  const ODD = ["", "a", "A", "a/b\\c#d?e'f\"%20\0\n\u0085", `t:${"表".repeat(128)}.${"😀".repeat(128)}`, "__proto__"];
  const AWKWARD = JSON.stringify({ text: "}{\r\n--batch_ HTTP/1.1 If-Match: * $& é😀\u2028 DELETE" });

  test("any key and any value come back exactly, alone or in a transaction", async () => {
    const { storage, entities } = await open();
    const expected = new Map(ODD.map((key) => [key, AWKWARD]));
    expect(await entities.read()).toEqual(new Map());
    for (const [key, json] of expected) await entities.put(key, json);
    expect(await values(entities)).toEqual(expected);

    const other = storage.entities("other");
    expect(await other.swap([...expected].map(([key, json]) => ({ key, json })))).toBe(true);
    expect(await values(other)).toEqual(expected);
  });

  test("a read can leave out the keys that start with a word", async () => {
    const { entities } = await open();
    const others = ["main source", "watermarks", "zone"];
    for (const key of [...others, "watermark dbo.item", "watermark 表"]) await entities.put(key, "1");
    expect([...(await entities.read("watermark")).keys()].sort()).toEqual(others);
  });

  test("a value of 400,000 characters fits, and a shorter one leaves nothing of it", async () => {
    const { entities } = await open();
    for (const json of [`"${"😀a".repeat(30_000)}`.padEnd(400_000), "x".repeat(400_000), "1", ""]) {
      await entities.put("k", json);
      expect((await values(entities)).get("k") === json).toBe(true);
    }
  });

  test.each([1, 2])("a swap of %i holds each change to its condition", async (count) => {
    const { entities } = await open();
    let spare = 0;
    const swap = (change) => entities.swap([change, { key: `spare ${spare++}`, json: "0" }].slice(0, count));
    const etag = async () => (await entities.read()).get("k").etag;

    expect(await swap({ key: "k", json: "1" })).toBe(true);
    expect(await swap({ key: "k", json: "2" })).toBe(false);
    const first = await etag();
    expect(await swap({ key: "k", json: "3", etag: first })).toBe(true);
    expect(await swap({ key: "k", json: "4", etag: first })).toBe(false);
    expect(await swap({ key: "k", etag: first })).toBe(false);
    expect(await swap({ key: "k" })).toBe(false);
    expect((await values(entities)).get("k")).toBe("3");

    const second = await etag();
    expect(await swap({ key: "k", etag: second })).toBe(true);
    expect(await swap({ key: "k", json: "5", etag: second })).toBe(false);
    expect(await swap({ key: "k", etag: second })).toBe(false);
    expect(await swap({ key: "k" })).toBe(true);
    expect((await values(entities)).has("k")).toBe(false);
  });

  test.each([1, 2])("a swap of %i against erased storage fails its condition", async (count) => {
    const { entities, storage } = await open();
    await entities.swap(["a", "b"].slice(0, count).map((key) => ({ key, json: "1" })));
    const changes = [...(await entities.read())].map(([key, { etag }]) => ({ key, etag, json: "2" }));
    await storage.erase(LINK);
    expect(await entities.swap(changes)).toBe(false);
  });

  test("of racers for one ETag exactly one wins", async () => {
    const { entities } = await open();
    await entities.put("k", "0");
    const { etag } = (await entities.read()).get("k");
    const won = await Promise.all(["1", "2", "3", "4"].map((json) => entities.swap([{ key: "k", json, etag }])));
    expect(won.filter(Boolean)).toHaveLength(1);
  });

  test("erase removes one link, which can then start again", async () => {
    const { storage, blobs, entities } = await open();
    await Promise.all([blobs.put("a", "1"), entities.put("a", "1"), storage.blobs("other", "main").put("a", "2")]);
    await storage.erase(LINK);
    await storage.erase(LINK);
    expect([await blobs.read("a"), (await entities.read()).size]).toEqual([undefined, 0]);
    expect(await storage.blobs("other", "main").read("a")).toBe("2");
    expect([await blobs.create("a", "3"), await entities.swap([{ key: "a", json: "3" }])]).toEqual([true, true]);
  });
});

// The storage in memory has no limits and no leases: its tests deliver each message by hand.
describe.each(["embedded", "azure"])("%s", (kind) => {
  const open = opener(kind);

  test("what could not be read back is not written", async () => {
    const { blobs } = await open({ rowBytes: 1_000, partBytes: 1_000 });
    await blobs.put("1", "x".repeat(6_000));
    expect(await blobs.read("1")).toHaveLength(6_000);
    await expect(blobs.put("2", "x".repeat(6_001))).rejects.toBeInstanceOf(Refused);
  });

  test("a name that could reach another link's blob is refused", async () => {
    const { blobs } = await open();
    for (const call of [blobs.read("../a"), blobs.put("a//b", ""), blobs.remove("")].map((call) =>
      call.catch((error) => error),
    ))
      expect(await call).toBeInstanceOf(Refused);
  });

  test("an entity's age is told by storage's clock", async () => {
    const { entities } = await open();
    await entities.put("k", "1");
    const { written, read } = (await entities.read()).get("k").times;
    for (const time of [written, read]) expect(time).toBeCloseTo(Date.now(), -6);
  });

  test("a message reaches its own queue only, after its delay, and one of racing receivers", async () => {
    const { storage } = await open();
    const sent = [];
    storage.on("sent", (agent) => sent.push(agent));
    await storage.send("north", MESSAGE);
    await storage.queue("north").send({ ...MESSAGE, batch: 8 }, 600);
    for (const other of [storage.queue(undefined), storage.queue("North"), storage.poisonQueue("north")])
      expect([await other.receive(9, 30), await other.depth()]).toEqual([[], 0]);
    const leases = await Promise.all([1, 2, 3].map(() => storage.queue("north").receive(9, 30)));
    expect(leases.flat()).toMatchObject([{ message: MESSAGE, deliveries: 1 }]);
    expect([sent, await storage.queue("north").depth()]).toEqual([["north"], 2]);
  });

  test("a receiver gets no more than it asks for, and a lease that runs out gives the message back", async () => {
    const queue = (await open()).storage.queue(undefined);
    for (const batch of [1, 2, 3]) await queue.send({ ...MESSAGE, batch });
    expect(await queue.receive(2, 600)).toHaveLength(2);
    const [{ message }] = await queue.receive(2, 1);
    await expect.poll(() => queue.receive(9, 600)).toMatchObject([{ message, deliveries: 2 }]);
  });

  test("a lease hides, renews, releases and removes", async () => {
    const { storage } = await open();
    const queue = storage.queue(undefined);
    await queue.send(MESSAGE);
    const [lease] = await queue.receive(1, 30);
    await lease.hideFor(30);
    expect([await queue.receive(1, 30), await queue.depth()]).toEqual([[], 1]);
    await lease.hideFor(0);
    const [again] = await queue.receive(1, 30);
    expect(again).toMatchObject({ message: MESSAGE, deliveries: 2 });
    await lease.remove();
    expect(await queue.depth()).toBe(1);
    await again.remove();
    expect(await queue.depth()).toBe(0);
  });

  test("a refused batch makes one poison message, and a replay applies it and clears that", async () => {
    const table = "CREATE TABLE item (id int PRIMARY KEY, name varchar(9))";
    const [erp, cloud] = [await createDatabase("sqlite", table), await createDatabase("sqlite")];
    const path = join(scratchFolder(), "rowferry.json");
    const links = { orders: { from: "erp", to: "cloud", tables: ["item"], every: "manual" } };
    writeFileSync(path, JSON.stringify({ databases: { erp: erp.config, cloud: cloud.config }, links }));
    const env = kind === "azure" ? { AzureWebJobsStorage: newAccount() } : {};
    const app = await openApp({ config: loadConfig(path, {}), env });
    onTestFinished(() => app.close());
    await (await planSetup(app.config.links, app.services, { adopt: false })).run();
    const sync = async () => (await syncOnce(app, app.links, NEVER))[0].outcome;
    expect(await sync()).toBe("done");

    await cloud.exec("CREATE UNIQUE INDEX names ON item (name)");
    await erp.exec("INSERT INTO item VALUES (1, 'a'), (2, 'a')");
    expect([await sync(), await sync(), await poisonDepth(app)]).toEqual(["blocked", "blocked", 1]);

    await cloud.exec("DROP INDEX names");
    expect(await replay(app, app.links, "person")).toEqual([{ link: "orders", result: "replayed" }]);
    await drive(app, app.links, NEVER, async () => (await app.links[0].status()).state === "ok" || undefined);
    expect([await cloud.rows("SELECT id FROM item ORDER BY id"), await poisonDepth(app)]).toEqual([[[1], [2]], 0]);
  });
});
