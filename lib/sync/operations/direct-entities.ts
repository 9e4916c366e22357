/** A link's entities as a direct sync uses them: it knows what it has written, and goes on while a report is stored. */
import type { Entities, Entity, Swap } from "../../model/storage.ts";
import { State } from "../protocol/state.ts";

/** A process may die before it has written any report, so nothing that follows one depends on its being stored. */
const TRAILING = new Set(["main source", "up source", "up target"]);

export class DirectEntities implements Entities {
  readonly #entities: Entities;
  #known?: Map<string, Entity>;
  /** Each call waits for this, so storage gets the calls in their order. It never rejects. */
  #trailing = Promise.resolve();
  readonly #failures: unknown[] = [];

  constructor(entities: Entities) {
    this.#entities = entities;
  }

  /**
   * The last read with the writes since, unless one of those has failed. Any read may be as stale by the time that it is
   * used. A written entity keeps its old ETag here, so another swap of it fails.
   */
  get state(): State | undefined {
    return this.#known && new State(this.#known);
  }

  async read(except?: string): Promise<Map<string, Entity>> {
    await this.#trailing;
    const entities = await this.#entities.read(except);
    if (except === undefined) this.#known = new Map(entities);
    return entities;
  }

  async put(key: string, json: string): Promise<void> {
    const writing = this.#trailing.then(() => this.#entities.put(key, json));
    if (TRAILING.has(key)) this.#trail(writing);
    else await writing;
    this.#note({ key, json });
  }

  /** A trailing swap is taken to succeed. The next read shows if it has not. */
  async swap(changes: readonly Swap[]): Promise<boolean> {
    const swapping = this.#trailing.then(() => this.#entities.swap(changes));
    const known = this.#known;
    this.#known = undefined;
    if (changes.every(({ key }) => TRAILING.has(key))) this.#trail(swapping);
    else if (!(await swapping)) return false;
    this.#known = known;
    for (const change of changes) this.#note(change);
    return true;
  }

  /** Waits until every report is stored, and throws if one is not. */
  async flush(): Promise<void> {
    await this.#trailing;
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  #trail(writing: Promise<unknown>): void {
    this.#trailing = writing.then(
      () => {},
      (error: unknown) => void this.#failures.push(error),
    );
  }

  #note({ key, json }: Swap): void {
    const etag = this.#known?.get(key)?.etag;
    if (json === undefined || etag === undefined) this.#known = undefined;
    else this.#known?.set(key, { json, etag });
  }
}
