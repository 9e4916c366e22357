import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Alarms } from "../../lib/app/alarms/alarms.ts";
import { messageFor } from "../../lib/app/alarms/message.ts";
import { loadConfig } from "../../lib/app/config/load.ts";
import { healthOf } from "../../lib/app/health.ts";
import { Timer } from "../../lib/app/timer.ts";
import { deployableConfig } from "../../lib/cli/package/deployable.ts";
import { Refused, Transient } from "../../lib/model/errors.ts";
import { scratchFolder } from "../support/databases.ts";
import { MemoryStorage } from "../support/memory-storage.ts";
import { gate, scriptedLink } from "../support/scripted-app.ts";
import { startWebhook } from "../support/webhook.ts";
import { oneLink } from "../support/world.ts";

const [SECOND, MINUTE, DAY] = [1_000, 60_000, 86_400_000];
const BLOCKED = { state: "blocked", code: "row-refused", table: "dbo.Order", cause: "Refused.", remedy: "Fix it." };
const WAITING = { state: "waiting", code: "database-unavailable", cause: "Down.", remedy: "Wait." };
const OUTAGE = new Transient({ code: "storage-unavailable", cause: "Storage failed.", remedy: "Wait." });
const attention = (...kinds) => ({ attention: kinds.map((kind) => ({ kind, cause: `${kind}.`, remedy: "Look." })) });

function configFile(notify) {
  const path = join(scratchFolder(), "rowferry.json");
  const databases = { a: { connection: "%A%" }, b: { connection: "%B%" } };
  writeFileSync(path, JSON.stringify({ databases, links: { orders: { from: "a", to: "b", tables: ["*"] } }, notify }));
  return path;
}

/** An app as one process has it. `shared` has the storage, the links and the clock. */
function appOf(shared, env, { notify = Object.keys(env).map((name) => ({ webhook: `%${name}%` })), agent } = {}) {
  const { storage, links } = shared;
  const services = { agent, storage, now: () => shared.now, newId: () => crypto.randomUUID().replaceAll("-", "") };
  return { config: loadConfig(configFile(notify), env), services, links, notice: vi.fn() };
}

/** Links whose status a test sets, a webhook, and one process that watches. */
async function watched(links = [scriptedLink("orders")]) {
  const shared = { now: Date.UTC(2030, 0, 1), links, storage: new MemoryStorage(() => shared.now) };
  const hook = await startWebhook();
  const start = (env = { HOOK: hook.url }, options = {}) => {
    const app = appOf(shared, env, options);
    return Object.assign(new Alarms(app), { notice: app.notice });
  };
  const alarms = start();
  const set = (status = {}) => {
    for (const { link, status: mock } of links)
      mock.mockResolvedValue({ name: link.name, state: "ok", lagSeconds: 0, attention: [], ...status });
  };
  const after = (ms, ...processes) => {
    shared.now += ms;
    return Promise.all((processes.length > 0 ? processes : [alarms]).map((process) => process.check()));
  };
  const look = (status?, ms = 10 * SECOND) => {
    set(status);
    return after(ms);
  };
  const archived = () => [...shared.storage.files.values()].map(({ text }) => JSON.parse(text));
  return { shared, hook, alarms, start, set, after, look, archived };
}

test("a refused row is posted once, without its key or values, and so is the recovery", async () => {
  const { source, world } = await oneLink(
    ["sqlite", "sqlite"],
    ["CREATE TABLE pay (id INTEGER PRIMARY KEY, amount INT)"],
    {
      target: ["CREATE TABLE pay (id INTEGER PRIMARY KEY, amount INT CHECK (amount < 100))"],
    },
  );
  await (await world.setup()).sync();
  const hook = await startWebhook();
  const alarms = new Alarms(appOf(world, { HOOK: hook.url }));
  const settle = () => world.settle().then(() => alarms.check());
  await settle();
  expect(hook.tried).toEqual([]);

  await source.exec("INSERT INTO pay VALUES (424242, 987654)");
  await settle();
  await settle();
  expect(await world.link().status()).toMatchObject({ state: "blocked", key: "424242" });
  expect(hook.taken).toMatchObject([{ event: "blocked", incident: { link: "main", code: "row-refused" } }]);

  await source.exec("UPDATE pay SET amount = 5");
  await settle();
  await settle();
  expect(hook.events()).toEqual(["blocked blocked", "recovered blocked"]);
  expect(hook.taken[1].incident.id).toBe(hook.taken[0].incident.id);
  const stored = [...world.storage.files].filter(([name]) => name.includes("/incidents/"));
  expect(stored).toHaveLength(1);
  expect(JSON.stringify(hook.taken)).not.toMatch(/424242|987654|t0ken/);
  expect(JSON.stringify(stored)).not.toMatch(/987654|t0ken/);

  await world.uninstall();
  expect([world.storage.files.size, world.storage.records.size]).toEqual([0, 0]);
});

describe("an incident", () => {
  test("is one for each kind of attention, so an open one hides no other", async () => {
    const { hook, look } = await watched();
    for (const kinds of [["conflicts"], ["conflicts", "key", "key"], ["key"], []]) await look(attention(...kinds));
    expect(hook.events()).toEqual(["attention conflicts", "attention key", "recovered conflicts", "recovered key"]);
  });

  test("that comes back is a new one", async () => {
    const { hook, look } = await watched();
    for (const status of [BLOCKED, {}, BLOCKED]) await look(status);
    expect(hook.events()).toEqual(["blocked blocked", "recovered blocked", "blocked blocked"]);
    expect(hook.taken[2].incident.id).not.toBe(hook.taken[0].incident.id);
  });

  test("of lag needs over 15 minutes of it, for a minute", async () => {
    const { hook, look } = await watched();
    for (const lagSeconds of [900, 900, 901]) await look({ lagSeconds }, MINUTE);
    expect(hook.tried).toEqual([]);
    for (const lagSeconds of [961, 3]) await look({ lagSeconds }, MINUTE);
    expect(hook.events()).toEqual(["lagging lagging", "recovered lagging"]);
  });

  test("of waiting is posted after five minutes, and the lag that it brings is not", async () => {
    const { hook, look } = await watched();
    for (let minutes = 0; minutes < 5; minutes++) await look(WAITING, MINUTE);
    expect(hook.tried).toEqual([]);
    for (const status of [WAITING, WAITING, {}]) await look({ ...status, lagSeconds: 2_000 }, 2 * MINUTE);
    await look();
    expect(hook.events()).toEqual(["waiting waiting", "recovered waiting"]);
  });

  test("that passes quickly is recorded and not posted, however late its end is seen", async () => {
    const { hook, look, archived } = await watched();
    await look(WAITING);
    await look({}, DAY);
    expect([hook.tried, archived()]).toMatchObject([[], [{ kind: "waiting", cause: "Down." }]]);
  });

  test("does not end because a pause, an outage or unreadable state hides it", async () => {
    const { shared, hook, look, after } = await watched();
    const parked = attention("parked");
    for (const status of [BLOCKED, { state: "paused" }, WAITING, BLOCKED]) await look({ ...status, ...parked });
    shared.links[0].status.mockRejectedValue(
      new Refused({ code: "format-unknown", cause: "Newer.", remedy: "Upgrade." }),
    );
    await after(MINUTE);
    expect(hook.events()).toEqual(["blocked blocked", "attention parked"]);
  });
});

describe("each incident is posted once", () => {
  test("by processes that race, and across restarts", async () => {
    const { hook, start, set, after } = await watched();
    for (const status of [BLOCKED, BLOCKED, {}, {}]) {
      set(status);
      await after(5 * MINUTE, start(), start(), start(undefined, { agent: "north" }));
    }
    expect(hook.events()).toEqual(["blocked blocked", "recovered blocked"]);
  });

  test("by a look that loses its race to a process which posts nothing", async () => {
    const { shared, hook, start, set, after } = await watched();
    for (const status of [BLOCKED, {}]) {
      set(status);
      const [{ status: mock }] = shared.links;
      mock.mockImplementationOnce(() => start({ HOOK: "no address" }).check().then(mock));
      await after(10 * SECOND);
    }
    expect(hook.events()).toEqual(["blocked blocked", "recovered blocked"]);
  });

  test("while another process is posting it, and is taken over from one that never finishes", async () => {
    const { hook, start, look, after } = await watched();
    hook.answer = () => new Promise(() => {});
    void look(BLOCKED);
    await expect.poll(() => hook.tried.length).toBe(1);
    hook.answer = async () => [200];
    await after(MINUTE, start());
    expect(hook.tried).toHaveLength(1);
    await after(MINUTE, start());
    expect(hook.events()).toEqual(["blocked blocked"]);
  });

  test("when a slow process has seen a block that has since ended", async () => {
    const { shared, hook, start, look, after } = await watched();
    await look(BLOCKED);
    const [slow, { status }] = [gate(), shared.links[0]];
    const stale = await status();
    status.mockClear().mockImplementationOnce(() => slow.then(() => stale));
    const late = after(0, start());
    await expect.poll(() => status.mock.calls.length).toBe(1);
    await look();
    await look();
    slow.open();
    await late;
    await look();
    expect(hook.events()).toEqual(["blocked blocked", "recovered blocked"]);
  });

  test("when storage fails just after the post", async () => {
    const { shared, hook, look } = await watched();
    hook.answer = async () => {
      vi.spyOn(shared.storage.records, Symbol.iterator).mockImplementationOnce(() => {
        throw OUTAGE;
      });
      return [200];
    };
    for (let looks = 0; looks < 3; looks++) await look(BLOCKED, 3 * MINUTE);
    expect(hook.tried).toHaveLength(1);
  });
});

describe("a post that fails", () => {
  test("is tried again after growing pauses, and its news keeps its order", async () => {
    const { hook, alarms, look } = await watched();
    hook.answer = async () => [500];
    const tries = [];
    for (let looks = 0; looks < 8; looks++)
      tries.push(await look(looks < 2 ? BLOCKED : {}).then(() => hook.tried.length));
    expect(tries).toEqual([1, 2, 2, 3, 3, 3, 3, 4]);
    hook.answer = async () => [202];
    await look({}, 15 * MINUTE);
    expect(hook.events()).toEqual(["blocked blocked", "recovered blocked"]);
    expect(alarms.notice.mock.calls[0]).toMatchObject([
      { code: "webhook-failed", cause: "The webhook of notify[0] answered 500." },
    ]);
  });

  test("waits as long as Retry-After asks", async () => {
    const { hook, look } = await watched();
    hook.answer = async () => [429, { "retry-after": "120" }];
    await look(BLOCKED);
    await look(BLOCKED, 110 * SECOND);
    expect(hook.tried).toHaveLength(1);
    await look(BLOCKED);
    expect(hook.tried).toHaveLength(2);
  });

  test("neither holds up nor repeats those to another webhook, or of another link", async () => {
    const { hook, start, set, after } = await watched([scriptedLink("orders"), scriptedLink("hr")]);
    const [stuck, answer] = [await startWebhook(), gate()];
    stuck.answer = ({ incident }) => answer.then(() => [incident.link === "orders" ? 400 : 200]);
    const alarms = start({ STUCK: stuck.url, HOOK: hook.url });
    set(BLOCKED);
    const first = after(0, alarms);
    await expect.poll(() => hook.taken.length).toBe(2);
    answer.open();
    await first;
    for (let looks = 0; looks < 3; looks++) await after(10 * SECOND, alarms);
    expect([hook.tried.length, stuck.taken.map(({ incident }) => incident.link)]).toEqual([2, ["hr"]]);
  });

  test("is logged without the address, whatever went wrong", async () => {
    const { hook, start, set, after } = await watched();
    const [closed, moved] = [await startWebhook(), await startWebhook()];
    closed.close();
    moved.answer = async () => [307, { location: hook.url }];
    const env = { A: closed.url, B: moved.url, C: "t0ken", D: hook.url.replace("//", "//ann:t0ken@"), E: "" };
    const alarms = start(env);
    set(BLOCKED);
    await after(0, alarms);
    expect(alarms.notice.mock.calls.map(([{ cause }]) => cause).sort()).toEqual([
      "The webhook of notify[0] could not be reached (ECONNREFUSED).",
      "The webhook of notify[1] answered 307.",
      "The webhook of notify[2] is not an https:// or http:// address without a login.",
      "The webhook of notify[3] is not an https:// or http:// address without a login.",
      "The webhook of notify[4] needs E, which is not set.",
    ]);
    expect([JSON.stringify(alarms.notice.mock.calls), hook.tried]).toEqual([expect.not.stringContaining("t0ken"), []]);
  });
});

test("a post to https:// asks the proxy for a tunnel, and one to http:// goes straight", async () => {
  const { hook, start, set, after } = await watched();
  const tunnels = [];
  const proxy = createServer().on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.end("HTTP/1.1 407 Who are you?\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    proxy.close();
    vi.unstubAllEnvs();
  });
  vi.stubEnv("HTTPS_PROXY", `http://127.0.0.1:${proxy.address().port}`);
  for (const name of ["NO_PROXY", "no_proxy"]) vi.stubEnv(name, "");
  const secure = new URL(hook.url.replace("http:", "https:"));
  const alarms = start({ SECURE: secure.href, PLAIN: hook.url });
  set(BLOCKED);
  await after(0, alarms);
  expect([tunnels, hook.events()]).toEqual([[secure.host], ["blocked blocked"]]);
  expect(alarms.notice.mock.calls).toMatchObject([[{ cause: "The webhook of notify[0] answered 407." }]]);
});

test("an outage of storage is posted after five minutes, once for all links", async () => {
  const { shared, hook, look } = await watched([scriptedLink("orders"), scriptedLink("hr")]);
  const failing = vi.spyOn(shared.storage.records, Symbol.iterator).mockImplementation(() => {
    throw OUTAGE;
  });
  for (let looks = 0; looks < 4; looks++) await look({}, 3 * MINUTE);
  failing.mockRestore();
  await look();
  expect(hook.events()).toEqual(["attention storage", "recovered storage"]);
  expect(hook.taken[0].incident.link).toBe("orders (and 1 more)");
});

describe("a storage that does not serve the link", () => {
  const STRAY = { ...BLOCKED, code: "other-storage", lagSeconds: 9_999, ...attention("parked") };

  test("posts nothing, and still fails its own check of health", async () => {
    const { shared, hook, look } = await watched();
    await look(STRAY);
    await look(STRAY, DAY);
    expect([hook.tried, shared.storage.records.size]).toEqual([[], 0]);
    expect(healthOf([await shared.links[0].status()]).failing[0].reasons).toContain("blocked");
  });

  test("neither posts nor ends the incidents that were copied with it", async () => {
    const { hook, start, set, look, after } = await watched();
    await look(attention("held"));
    set(BLOCKED);
    await after(MINUTE, start({ HOOK: "" }));
    await look(STRAY);
    expect(hook.events()).toEqual(["attention held"]);
  });
});

describe("the record", () => {
  test("keeps when an incident began and ended, and why, for 90 days", async () => {
    const { shared, look, archived } = await watched();
    await look(BLOCKED);
    const began = shared.now;
    await look({}, MINUTE);
    await look({}, 90 * DAY - MINUTE);
    expect(archived()).toMatchObject([{ kind: "blocked", began, ended: began + MINUTE, cause: "Refused." }]);
    await look({}, MINUTE);
    expect(archived()).toEqual([]);
  });

  test("is bounded while a link flaps and nothing can be posted, and keeps the newest", async () => {
    const { shared, start, set, after, archived } = await watched();
    const alarms = start({ HOOK: "" });
    for (let looks = 0; looks < 500; looks++) {
      set(looks % 2 === 0 ? BLOCKED : {});
      await after(10 * SECOND, alarms);
    }
    const [{ json }] = shared.storage.records.values();
    expect([JSON.parse(json).incidents.length, archived().length]).toEqual([25, 200]);
    await after(DAY, alarms);
    expect([archived().length, archived().at(-1).ended]).toEqual([200, shared.now - DAY]);
  });

  test("forgets the failed posts of a webhook that has been removed, once their pause is over", async () => {
    const { shared, hook, start, look, after } = await watched();
    const attempts = () => Object.keys(JSON.parse([...shared.storage.records.values()][0].json).attempts);
    hook.answer = async () => [429, { "retry-after": "60" }];
    await look(BLOCKED);
    const without = start({ OTHER: (await startWebhook()).url });
    await after(10 * SECOND, without);
    expect(attempts()).toHaveLength(1);
    await after(MINUTE, without);
    expect(attempts()).toEqual([]);
  });

  test("is replaced if it makes no sense", async () => {
    const { shared, hook, look } = await watched();
    await shared.storage.entities(shared.links[0].link.id).put("incidents", '{"format":3,"incidents":[7]}');
    await look(BLOCKED);
    expect(hook.events()).toEqual(["blocked blocked"]);
  });
});

describe("the timer", () => {
  const timerOf = (app) =>
    new Timer({ ...app, storage: { recordKey: async () => {}, poisonQueue: () => ({ depth: async () => 0 }) } });

  test("keeps links ticking while a webhook hangs, and outlasts the post", async () => {
    const { shared, hook, set } = await watched();
    const answer = gate();
    hook.answer = () => answer.then(() => [200]);
    set(BLOCKED);
    const call = timerOf(appOf(shared, { HOOK: hook.url })).turnUntilIdle(1);
    await expect.poll(() => hook.tried.length).toBe(1);
    const { calls } = shared.links[0].tick.mock;
    const before = calls.length;
    await expect.poll(() => calls.length).toBeGreaterThan(before + 3);
    answer.open();
    await call;
    expect(hook.events()).toEqual(["blocked blocked"]);
  });

  test("watches a link whose ends are both behind agents", async () => {
    const { shared, hook, set } = await watched([scriptedLink("sites", { from: "north", to: "south" })]);
    set(BLOCKED);
    await timerOf(appOf(shared, { HOOK: hook.url })).turn();
    expect(hook.events()).toEqual(["blocked blocked"]);
  });

  test.each([
    ["nothing without notify", {}, {}, 0],
    ["nothing at an agent that is not given the address", { HOOK: "" }, { agent: "north" }, 0],
  ])("asks storage %s", async (_, env, options, calls) => {
    const { shared } = await watched();
    const app = appOf(shared, env, options);
    const timer = timerOf(app);
    await timer.turn();
    shared.now += DAY;
    await timer.turn();
    expect([shared.storage.calls, shared.links[0].status.mock.calls, app.notice.mock.calls]).toEqual([calls, [], []]);
  });
});

describe("a message", () => {
  const incident = { id: "i1", link: "orders", kind: "blocked", ...BLOCKED, table: "<!channel> & [a](b)", began: 0 };
  const text =
    "rowferry: orders is blocked.\n[row-refused] &lt;!channel&gt; &amp; [a](b): Refused.\nFix it.\nSince 1970-01-01T00:00:00Z.";

  test("to Slack is text that cannot mention or format", () => {
    expect(messageFor(new URL("https://hooks.slack.com/services/x"), incident, "began")).toEqual({
      text,
      mrkdwn: false,
    });
  });

  test("to any other host is also an Adaptive Card without Markdown, as Teams takes it", () => {
    const message = messageFor(new URL("https://flows.example/x"), incident, "began");
    const contentType = "application/vnd.microsoft.card.adaptive";
    expect(message).toMatchObject({
      type: "message",
      text,
      attachments: [{ contentType, content: { type: "AdaptiveCard" } }],
    });
    expect(message.attachments[0].content.body[1]).toMatchObject({
      type: "RichTextBlock",
      inlines: [{ type: "TextRun", text: "[row-refused] <!channel> & [a](b): Refused." }],
    });
  });
});

describe("the config", () => {
  test.each([
    [{ webhook: "%URL%" }, /notify: .*Write a list/],
    [[{ webhok: "%URL%" }], /Did you mean webhook/],
    [[{ webhook: "hooks.example/t0ken" }], /notify\[0\]\.webhook: .*"%NAME%"/],
  ])("refuses %j", (notify, message) => {
    expect(() => loadConfig(configFile(notify), {})).toThrow(message);
    expect(() => loadConfig(configFile(notify), {})).not.toThrow(/t0ken/);
  });

  test("may hold an address, but is then not packaged", () => {
    const path = configFile([{ webhook: "%URL%" }, { webhook: "https://flows.example/run?sp=%2Fa%2Frun&sig=t0ken" }]);
    expect(loadConfig(path, {}).webhooks[1].address()).toBe("https://flows.example/run?sp=%2Fa%2Frun&sig=t0ken");
    expect(() => deployableConfig(path)).toThrow(/has a mistake.*notify\[1\]\.webhook/);
  });
});
