/**
 * The ties of many changes, as numbers. As text they take several times the memory of all else in a backlog. Two tags with
 * one hash count as one tag, which can only make a piece larger.
 */
import { hash } from "node:crypto";

/** A want is its tag's hash times this, plus its firmness. */
const FIRMNESSES = 4;

/** 48 bits, so that a want is still an exact integer. */
export const hashOf = (tag: string): number => Number.parseInt(hash("sha256", tag).slice(0, 12), 16);

/** A list of numbers outside V8's heap, where it would count towards the garbage that V8 lets pile up. */
class Numbers {
  length = 0;
  readonly #type: Int32ArrayConstructor | Float64ArrayConstructor;
  #cells: Int32Array | Float64Array;

  constructor(type: Int32ArrayConstructor | Float64ArrayConstructor) {
    this.#type = type;
    this.#cells = new type(8);
  }

  /** 0 where nothing has been set. */
  at(index: number): number {
    return this.#cells[index] ?? 0;
  }

  set(index: number, number: number): void {
    if (index >= this.#cells.length) {
      const cells = new this.#type(index * 2);
      cells.set(this.#cells);
      this.#cells = cells;
    }
    this.#cells[index] = number;
    this.length = Math.max(this.length, index + 1);
  }

  push(number: number): void {
    this.set(this.length, number);
  }
}

/** The caller numbers the changes from 0. */
export class TieIndex {
  /** Each tag's last offer. Offers count from 1, and each names its change and the tag's offer before it. */
  readonly #lastOffers = new Map<number, number>();
  readonly #offerers = new Numbers(Int32Array);
  readonly #earlierOffers = new Numbers(Int32Array);
  #offers = 0;
  /** Each change's wants lie together here, from its start to its end. */
  readonly #wants = new Numbers(Float64Array);
  readonly #starts = new Numbers(Int32Array);
  readonly #ends = new Numbers(Int32Array);

  /** Adds to the ties that the change has. */
  add(change: number, offers: readonly string[], wants: readonly (readonly [tag: string, firmness: number])[]): void {
    for (const hash of offers.map(hashOf)) {
      const offer = ++this.#offers;
      this.#offerers.set(offer, change);
      this.#earlierOffers.set(offer, this.#lastOffers.get(hash) ?? 0);
      this.#lastOffers.set(hash, offer);
    }
    const earlier = this.#wantsOf(change);
    this.#starts.set(change, this.#wants.length);
    for (const want of earlier) this.#wants.push(want);
    for (const [tag, firmness] of wants) this.#wants.push(hashOf(tag) * FIRMNESSES + firmness);
    this.#ends.set(change, this.#wants.length);
  }

  isOffered(hash: number): boolean {
    return this.#lastOffers.has(hash);
  }

  /** In the order of their offers. */
  offering(hash: number): number[] {
    const changes: number[] = [];
    for (let offer = this.#lastOffers.get(hash); offer; offer = this.#earlierOffers.at(offer))
      changes.push(this.#offerers.at(offer));
    return changes.reverse();
  }

  /** The hashes of the tags that the change wants at least this firmly. */
  wanted(change: number, firmness: number): number[] {
    return this.#wantsOf(change)
      .filter((want) => want % FIRMNESSES <= firmness)
      .map((want) => Math.floor(want / FIRMNESSES));
  }

  #wantsOf(change: number): number[] {
    const wants: number[] = [];
    for (let i = this.#starts.at(change); i < this.#ends.at(change); i++) wants.push(this.#wants.at(i));
    return wants;
  }
}
