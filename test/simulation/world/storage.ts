import type { Storage } from "../../../lib/model/storage.ts";

/** Writes to storage are where processes race, so they meet more than their share of faults. */
const WRITE = 5;
const READ = 2;

/** Blobs and entities by direction. Reads and swaps of several entities are not atomic, and a retry may lose to itself. */
export class StorageAccount {
  #directions = new Map();
  /** Every text that an entity has had. Its position is its ETag. */
  #versions = [];
  readonly #world;

  constructor(world) {
    this.#world = world;
  }

  backUp() {
    return new Map([...this.#directions].map(([name, contents]) => [name, new Map(contents)]));
  }

  /** With no backup, everything is lost. `only` is "blobs" or "entities". */
  restore(backup = new Map(), only = "") {
    for (const name of this.#directions.keys())
      if (name.startsWith(only)) this.#directions.set(name, new Map(backup.get(name)));
  }

  contents(kind, linkId, direction) {
    const name = `${kind} ${linkId} ${direction}`;
    if (!this.#directions.has(name)) this.#directions.set(name, new Map());
    return this.#directions.get(name);
  }

  connect(process): Omit<Storage, "erase"> {
    const { queues, links } = this.#world;
    const caller = (linkId) => {
      const prefix = links.length > 1 ? `[${linkId.split(":")[2]}] ` : "";
      return (what, effect, exposure) => process.call("storage", () => prefix + what(), effect, exposure);
    };
    return {
      blobs: (linkId, direction) => this.#blobs(caller(linkId), () => this.contents("blobs", linkId, direction)),
      entities: (linkId) => this.#entities(caller(linkId), () => this.contents("entities", linkId, "main")),
      send: (agent, message) =>
        caller(message.link)(
          () => `send ${message.task} ${message.lane} ${message.batch}`,
          () => queues.send(agent, message),
          WRITE,
        ),
    };
  }

  #answerIsLost(verb: string) {
    const { random, odds } = this.#world;
    return random.chance(odds.weakSpot === verb ? 0.15 : odds.error * WRITE);
  }

  /** A change as it would arrive from a writer that did without a guard on watermarks. */
  #unguarded(change, present) {
    const { key, json, etag } = change;
    if (!key.startsWith("watermark ")) return change;
    if (this.#world.ignores("a watermark's ETag")) return { key, json, etag: present?.etag };
    if (!this.#world.ignores("an advance's ETag") || !json || !etag || !present) return change;
    // An advance keeps the batch that it read. Tried again, it would keep the one that is there now.
    const [read, next, now] = [this.#versions[etag], json, present.json].map((text) => JSON.parse(text));
    if (read.batch.id !== next.batch.id) return change;
    return { key, json: JSON.stringify({ ...next, batch: now.batch }), etag: present.etag };
  }

  #blobs(call, blobs) {
    const put = (name, text) => void blobs().set(name, { text: String(text), writtenAt: this.#world.scheduler.now });
    const create = (name, text) => {
      if (blobs().has(name) && !this.#world.ignores("create-if-absent")) return false;
      put(name, text);
      this.#world.published++;
      return !this.#answerIsLost("publish");
    };
    const list = (prefix) =>
      [...blobs()]
        .filter(([name]) => name.startsWith(prefix))
        .map(([name, { writtenAt }]) => ({ name, writtenAt }))
        .sort((a, b) => (a.name < b.name ? -1 : 1));
    const stored = (name) =>
      this.#world.ignores("the attempt in a part's name") ? name.replace(/^(parts\/\d+)\/\w+\//, "$1/") : name;
    const on = (verb, effect, exposure) => (name, text?) =>
      call(
        () =>
          `${verb} ${name.replace(/\/0+/, "/")}${verb === "publish" && name.startsWith("batches") ? ` ${gistOfManifest(text)}` : ""}`,
        () => effect(stored(name), text),
        exposure,
      );
    return {
      create: on("publish", create, WRITE),
      put: on("put", put, 1),
      read: on("read", (name) => blobs().get(name)?.text, READ),
      remove: on("remove", (name) => void blobs().delete(name), 1),
      async *list(prefix) {
        yield* await on("list", list, 1)(prefix);
      },
    };
  }

  #entities(call, entities) {
    const { random, scheduler } = this.#world;
    const put = (key, json) => {
      const etag = String(this.#versions.push(json) - 1);
      entities().set(key, { json, etag, written: scheduler.now });
    };
    const swap = (asked) => {
      const changes = asked.map((change) => this.#unguarded(change, entities().get(change.key)));
      if (changes.some(({ key, etag }) => entities().get(key)?.etag !== etag)) return false;
      for (const { key, json } of changes) json === undefined ? entities().delete(key) : put(key, json);
      return !this.#answerIsLost("swap");
    };
    const read = (what, wanted) =>
      call(
        () => what,
        () =>
          [...entities()]
            .filter(([key]) => wanted(key))
            .map(([key, { json, etag, written }]) => [key, { json, etag, times: { written, read: scheduler.now } }]),
        READ,
      );
    return {
      async read() {
        const cut = random.chance(0.15) && random.pick([...entities().keys()]);
        if (!cut) return new Map(await read("read state", () => true));
        const first = await read(`read state before "${cut}"`, (key) => key < cut);
        return new Map([...first, ...(await read("read the rest of the state", (key) => key >= cut))]);
      },
      put: (key, json) =>
        call(
          () => `put ${gistOfEntity({ key, json })}`,
          () => put(key, json),
          WRITE,
        ),
      async swap(changes) {
        for (const some of random.chance(0.4) ? changes.map((change) => [change]) : [changes]) {
          const what = () => `swap ${some.map(gistOfEntity).join(", ")}`;
          if (!(await call(what, () => swap(some), WRITE))) return false;
        }
        return true;
      },
    };
  }
}

function gistOfManifest(json) {
  const { batch, previous, start, sections, ack, verification } = JSON.parse(json);
  const tables = sections.map(({ table, page, parts, reason }) => {
    const streams = Object.entries(parts).map(
      ([stream, some]) => `${stream} ${some.map(({ rows }) => (rows ? JSON.stringify(rows) : "(part)"))}`,
    );
    return [table, page && `${page.purpose} page`, page?.last && "(last)", reason, ...streams]
      .filter(Boolean)
      .join(" ");
  });
  const facts = [start, batch.loading && "loading", ack && `ack ${ack}`, verification && `verify ${verification}`];
  return [`${batch.id} after ${previous}`, ...facts, ...tables].filter(Boolean).join("; ");
}

function gistOfEntity({ key, json = "{}" }) {
  const { batch, position, applied, fault, number, mark } = JSON.parse(json);
  const facts = [
    batch && `at ${batch.number}`,
    (position?.version ?? position?.lastId) !== undefined && `v${position.version ?? position.lastId}`,
    applied && `applied ${applied.number}`,
    mark && `mark ${mark}`,
    number,
    fault?.state,
  ];
  return [key, ...facts].filter(Boolean).join(" ");
}
