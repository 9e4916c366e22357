import type { Entity, Message, Storage } from "../../lib/model/storage.ts";

/** Storage as plain maps, which a test can inspect, damage or set back. */
export class MemoryStorage implements Storage {
  files = new Map<string, { text: string; writtenAt: number }>();
  records = new Map<string, Entity>();
  queue: { agent: string | undefined; message: Message }[] = [];
  calls = 0;
  #etag = 0;
  #now;
  #onCall;

  constructor(now = Date.now, onCall = () => {}) {
    this.#onCall = onCall;
    this.#now = now;
  }

  blobs(linkId, direction) {
    const root = `${linkId}/${direction}/`;
    const self = this;
    const put = (name, text) => this.files.set(root + name, { text: String(text), writtenAt: this.#now() });
    return {
      create: (name, text) => this.#call(() => !this.files.has(root + name) && Boolean(put(name, text))),
      put: (name, text) => this.#call(() => void put(name, text)),
      read: (name) => this.#call(() => this.files.get(root + name)?.text),
      remove: (name) => this.#call(() => void this.files.delete(root + name)),
      async *list(prefix) {
        const found = await self.#call(() => [...self.files].filter(([name]) => name.startsWith(root + prefix)));
        for (const [name, { writtenAt }] of found.sort(([a], [b]) => (a < b ? -1 : 1))) {
          yield { name: name.slice(root.length), writtenAt };
        }
      },
    };
  }

  entities(linkId) {
    const root = `${linkId}/main/`;
    const put = (key, json) => void this.records.set(root + key, { json, etag: String(++this.#etag) });
    return {
      read: (except) =>
        this.#call(() => {
          const own = [...this.records].filter(([key]) => key.startsWith(root) && !key.startsWith(`${root}${except} `));
          return new Map(own.map(([key, entity]) => [key.slice(root.length), entity]));
        }),
      put: (key, json) => this.#call(() => put(key, json)),
      swap: (changes) =>
        this.#call(() =>
          changes.every(({ key, json, etag }) => {
            if (this.records.get(root + key)?.etag !== etag) return false;
            if (json === undefined) this.records.delete(root + key);
            else put(key, json);
            return true;
          }),
        ),
    };
  }

  send(agent, message) {
    return this.#call(() => void this.queue.push({ agent, message }));
  }

  erase(linkId) {
    return this.#call(() => {
      for (const map of [this.files, this.records]) {
        for (const key of map.keys()) if (key.startsWith(`${linkId}/`)) map.delete(key);
      }
    });
  }

  async #call<T>(work: () => T) {
    this.calls++;
    this.#onCall();
    return work();
  }
}
