/** The ways in which a case ends early. */

/** A checker has found a fault. */
export class Failure extends Error {
  constructor(checker, message) {
    super(message);
    this.checker = checker;
  }
}

export function must(condition, checker, message) {
  if (!condition) throw new Failure(checker, message);
}

/** `setup` has refused an arrangement that the docs rule out. */
export class Refusal extends Error {
  constructor(problems) {
    super(problems[0].cause);
    this.problems = problems;
  }
}
