/** Storage as the test handles it: a line that can stall, and the journals as a branch's key could read them. */
import { once } from "node:events";
import { createConnection, createServer } from "node:net";
import { gunzipSync } from "node:zlib";
import { BlobServiceClient } from "@azure/storage-blob";
import pLimit from "p-limit";
import { TABLES } from "./schema.js";

/** One site's way to Azurite, through loopback ports of its own. */
export class Line {
  #servers = [];
  #sockets = new Set();
  #stallAt;
  #waiting;

  static async open(connectionString) {
    const line = Object.assign(new Line(), { connectionString });
    for (const [, origin, port] of connectionString.matchAll(/Endpoint=(http:\/\/127\.0\.0\.1:(\d+)\/)/g)) {
      const server = createServer((client) => line.#join(client, createConnection(Number(port), "127.0.0.1")));
      await once(server.listen(0, "127.0.0.1"), "listening");
      line.#servers.push(server);
      line.connectionString = line.connectionString.replace(origin, `http://127.0.0.1:${server.address().port}/`);
    }
    return line;
  }

  #join(client, upstream) {
    client.on("data", (bytes) => {
      if (this.#stallAt?.test(bytes.toString("latin1", 0, 300))) this.#waiting ??= [];
    });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      const pass = (act) => (this.#waiting ? this.#waiting.push(act) : act());
      this.#sockets.add(from.setNoDelay());
      from.on("error", () => {}).on("data", (bytes) => pass(() => to.write(bytes)));
      from.on("close", () => this.#sockets.delete(from) && pass(() => to.end()));
    }
  }

  get isStalled() {
    return this.#waiting !== undefined;
  }

  /** From the next request that matches, nothing passes and no connection closes. */
  stallAt(request) {
    this.#stallAt = request;
  }

  /** What was sent meanwhile now arrives, even from a process that has been killed since. */
  resume() {
    const waiting = this.#waiting ?? [];
    [this.#stallAt, this.#waiting] = [];
    for (const act of waiting) act();
  }

  close() {
    for (const server of this.#servers) server.close();
    for (const socket of this.#sockets) socket.destroy();
  }
}

/** The text of each blob that a branch's link holds, by name. */
export async function readBlobs(connectionString, branch) {
  const service = BlobServiceClient.fromConnectionString(connectionString);
  const limit = pLimit(8);
  const reads = [];
  for await (const { name: containerName } of service.listContainers()) {
    if (!containerName.includes(branch)) continue;
    const container = service.getContainerClient(containerName);
    for await (const { name } of container.listBlobsFlat())
      reads.push(limit(async () => [name, String(gunzipSync(await container.getBlobClient(name).downloadToBuffer()))]));
  }
  return new Map(await Promise.all(reads));
}

const WORD = /[a-z]+-[a-z]+-\d+/g;
/** The streams whose rows start with a key, and how many keys. */
const KEY_STREAMS = { deletes: 1, respelled: 1, refused: 1, digests: 1, rekeyed: 2 };

/** Every tag and value in a link's blobs, the values and keys of the rows that the hub has sent, and all other keys. */
export function journalOf(blobs) {
  const journal = { words: new Set(), sent: new Set(), given: new Map(), named: new Set() };
  for (const [name, text] of blobs) {
    for (const [word] of text.matchAll(WORD)) journal.words.add(word);
    for (const { table, key, columns, parts } of name.startsWith("main/batches/") ? JSON.parse(text).sections : []) {
      const own = table.split(".").at(-1);
      if (!TABLES[own]) continue;
      const rowsOf = (stream) =>
        (parts[stream] ?? []).flatMap(({ rows, blob }) => rows ?? JSON.parse(blobs.get(`main/${blob}`)));
      for (const row of rowsOf("upserts")) {
        for (const value of row) journal.sent.add(value);
        journal.given.set(`${own} ${key.map((name) => row[columns.indexOf(name)])}`, row[columns.indexOf("tag")]);
      }
      for (const [, id] of rowsOf("ids")) journal.given.set(`${own} ${id}`, journal.given.get(`${own} ${id}`));
      for (const [stream, keys] of Object.entries(KEY_STREAMS))
        for (const row of rowsOf(stream))
          for (let i = 0; i < keys; i++) journal.named.add(`${own} ${row.slice(i * key.length, (i + 1) * key.length)}`);
    }
  }
  if (journal.given.size === 0) throw new Error("A journal gives no rows, so its format must have changed.");
  return journal;
}
