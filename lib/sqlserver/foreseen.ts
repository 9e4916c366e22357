/** A snapshot's small queries, asked before they are needed so that they share a round trip. */
import type { Parameters } from "../sql/dialect.ts";
import type { Later, ResultSet } from "./deferred.ts";
import { STAGE } from "./stage.ts";

type Ask = (sql: string, parameters: Parameters) => Promise<Later<ResultSet[]>>;

const NOTHING: Later<ResultSet[]> = async () => [];

export class ForeseenQueries {
  #rehearsals = 0;
  readonly #answers = new Map<string, Later<ResultSet[]>>();
  readonly #ask: Ask;

  constructor(ask: Ask) {
    this.#ask = ask;
  }

  get isRehearsing(): boolean {
    return this.#rehearsals > 0;
  }

  /** Each query of `work` finds nothing, and goes with the next request. */
  async rehearse(work: () => Promise<unknown>): Promise<void> {
    this.#rehearsals++;
    await work().finally(() => this.#rehearsals--);
  }

  /** Undefined for a query that must be sent as usual. */
  async answerTo(sql: string, parameters: Parameters): Promise<Later<ResultSet[]> | undefined> {
    if (!this.isRehearsing && this.#answers.size === 0) return undefined;
    const name = JSON.stringify([sql, parameters]);
    if (!this.isRehearsing) return this.#answers.get(name);
    // The same text reads other rows each time that the stage is filled.
    if (!this.#answers.has(name) && !sql.includes(STAGE)) this.#answers.set(name, await this.#ask(sql, parameters));
    return NOTHING;
  }
}
