/** Changed rows that are too many for one transaction, and which of them go into the next. */
import { hashOf, TieIndex } from "./tie-index.ts";

/** How firmly one change is tied to another. A group that is too large for a piece gives up its loosest ties first. */
export const TIE = {
  /** Without the other change, this one would be refused or misread. It is never given up. */
  needs: 0,
  /** A row and the parent that it is part of, as a line is of its order. */
  owner: 1,
  /** A row and a parent that its trigger writes, or a delete and an insert that may be one row. */
  close: 2,
  other: 3,
} as const;

export type Firmness = (typeof TIE)[keyof typeof TIE];

/**
 * A change's ties, as tags. A piece that takes the change also takes every change that `offers` a tag which it `wants`.
 */
export interface Ties {
  readonly offers: string[];
  readonly wants: [tag: string, firmness: Firmness][];
}

export interface Change {
  readonly name: string;
  /** A small row weighs 1. */
  readonly weight: number;
}

/** A group of tied changes stays whole up to the size of this many pieces. */
const PIECES_PER_GROUP = 2;

const totalWeight = (changes: Iterable<Change>): number => [...changes].reduce((sum, { weight }) => sum + weight, 0);

export class Backlog<C extends Change> {
  /** Each change's number, in order of arrival. A change that replaces another keeps its place, under a new number. */
  readonly #numbers = new Map<string, number>();
  /** By number. A removed change leaves a gap, and its ties stay, which is cheaper than taking them out. */
  readonly #changes: (C | undefined)[] = [];
  readonly #ties = new TieIndex();

  get size(): number {
    return this.#numbers.size;
  }

  get(name: string): C | undefined {
    const number = this.#numbers.get(name);
    return number === undefined ? undefined : this.#changes[number];
  }

  *values(): IterableIterator<C> {
    for (const number of this.#numbers.values()) yield this.#changes[number] as C;
  }

  /** Whether a change offers the tag, or did before it was removed. */
  isOffered(tag: string): boolean {
    return this.#ties.isOffered(hashOf(tag));
  }

  /** This goes by the tag's hash, so once in 2^51 it has a change that offers another. */
  offering(tag: string): C[] {
    return this.#ties.offering(hashOf(tag)).flatMap((number) => this.#changes[number] ?? []);
  }

  add(change: C, ties: Ties): void {
    this.#vacate(change.name);
    this.#numbers.set(change.name, this.#changes.length);
    this.#ties.add(this.#changes.length, ties.offers, ties.wants);
    this.#changes.push(change);
  }

  /** Makes these changes go together, unless they have been tied by this tag before. */
  tie(changes: readonly C[], tag: string): void {
    const tied = this.offering(tag);
    for (const change of changes) {
      const number = this.#numbers.get(change.name);
      if (number !== undefined && !tied.includes(change)) this.#ties.add(number, [tag], [[tag, TIE.needs]]);
    }
  }

  remove(changes: Iterable<C>): void {
    for (const { name } of changes) {
      this.#vacate(name);
      this.#numbers.delete(name);
    }
  }

  #vacate(name: string): void {
    const number = this.#numbers.get(name);
    if (number !== undefined) this.#changes[number] = undefined;
  }

  /**
   * Chooses a piece: the `required` changes, then the `seeds`, by default oldest first, up to about `weight`, each with
   * all that it is tied to. The required changes count towards the weight only with `countsRequired`.
   */
  choose(
    weight: number,
    required: Iterable<C> = [],
    countsRequired = false,
    seeds: Iterable<C> = this.values(),
  ): Set<C> {
    const piece = new Set<C>();
    const tangled = new Map<C, number>();
    const groupOf = (seed: C): Set<C> => {
      for (const firmness of [TIE.other, TIE.close, TIE.owner]) {
        const group = this.#reach(seed, firmness, piece, tangled, weight * PIECES_PER_GROUP);
        if (group) return group;
      }
      return this.#reach(seed, TIE.needs, piece, tangled, Infinity) as Set<C>;
    };

    for (const seed of required) if (!piece.has(seed)) for (const change of groupOf(seed)) piece.add(change);
    let taken = countsRequired ? totalWeight(piece) : 0;
    for (const seed of seeds) {
      if (piece.has(seed)) continue;
      const group = groupOf(seed);
      const more = totalWeight(group);
      if (taken > 0 && taken + more > weight) break;
      for (const change of group) piece.add(change);
      taken += more;
    }
    return piece;
  }

  /**
   * The group that `seed` adds to the piece through ties of this firmness, or undefined if it weighs more than `most`.
   * `tangled` remembers the members of such a heavy group, so that it is not walked again from each member. Groups of
   * `owner` ties are not remembered: they form a tree, and a subtree may fit although the whole does not.
   */
  #reach(
    seed: C,
    firmness: Firmness,
    piece: ReadonlySet<C>,
    tangled: Map<C, number>,
    most: number,
  ): Set<C> | undefined {
    const group = new Set([seed]);
    const followed = new Set<number>();
    let weight = 0;
    for (const change of group) {
      weight += change.weight;
      if (Math.max(weight, group.size) > most || (tangled.get(change) ?? Infinity) <= firmness) {
        for (const member of firmness > TIE.owner ? group : [])
          tangled.set(member, Math.min(firmness, tangled.get(member) ?? firmness));
        return undefined;
      }
      const number = this.#numbers.get(change.name);
      for (const hash of number === undefined ? [] : this.#ties.wanted(number, firmness)) {
        if (followed.size === followed.add(hash).size) continue;
        for (const offering of this.#ties.offering(hash)) {
          const other = this.#changes[offering];
          if (other && !piece.has(other)) group.add(other);
        }
      }
    }
    return group;
  }
}
