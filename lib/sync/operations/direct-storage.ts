/** Storage as a direct sync uses it, whose writer and reader are one process. */
import type { Blobs, Entities, Message, Storage } from "../../model/storage.ts";

/** A journal's blob never changes, so one this short is kept for the next step rather than fetched again. */
const KEPT_LENGTH = 100_000;
const OF_JOURNAL = /^(batches|parts)\//;

/** Every write is made as usual, but messages go to `take`. `entities` stand in for those of the link that is named. */
export function directStorage(
  storage: Storage,
  [linkId, entities]: readonly [string, Entities],
  take: (message: Message) => void,
): Storage {
  const last = new Map<string, readonly [name: string, text: string]>();
  const keepingLast = (blobs: Blobs, journal: string): Blobs => {
    const keep = (name: string, text: string | Buffer): void => {
      if (OF_JOURNAL.test(name) && text.length <= KEPT_LENGTH) last.set(journal, [name, text.toString()]);
    };
    return {
      async create(name, text) {
        const created = await blobs.create(name, text);
        if (created) keep(name, text);
        return created;
      },
      put: (name, text) => blobs.put(name, text).then(() => keep(name, text)),
      async read(name) {
        const [kept, text] = last.get(journal) ?? [];
        return kept === name ? text : blobs.read(name);
      },
      list: (prefix) => blobs.list(prefix),
      remove: (name) => blobs.remove(name),
    };
  };
  return {
    blobs: (...address) => keepingLast(storage.blobs(...address), address.join()),
    entities: (id) => (id === linkId ? entities : storage.entities(id)),
    erase: (id) => storage.erase(id),
    identify: storage.identify?.bind(storage),
    wasAt: storage.wasAt?.bind(storage),
    send: async (_, message) => take(message),
  };
}
