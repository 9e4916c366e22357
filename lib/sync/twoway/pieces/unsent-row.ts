/** A row in a survey. There may be 250,000, so each holds only its name, and shares the rest with others. */
import type { TargetKey } from "../../replica/keys.ts";
import type { Occasion } from "../branch/find-edits.ts";
import type { Change } from "./backlog.ts";
import { keyNamedBy } from "./ties.ts";

export interface Sighting {
  readonly table: string;
  readonly gone: boolean;
  readonly occasion: Occasion;
  /** The latest sync request before the look that preceded the row's change. A later request waits for the row. */
  readonly ticket: number;
}

export interface Unsent extends Change {
  readonly sighting: Sighting;
}

export const keyOfUnsent = ({ name, sighting }: Unsent): TargetKey => keyNamedBy(name, sighting.table) as TargetKey;

/** Returns a function that gives one object for all equal sightings in a table. */
export function sightingsIn(table: string): (gone: boolean, occasion: Occasion, ticket: number) => Sighting {
  const known: Sighting[] = [];
  return (gone, occasion, ticket) => {
    const found = known.find((one) => one.gone === gone && one.occasion === occasion && one.ticket === ticket);
    if (found) return found;
    const sighting = { table, gone, occasion, ticket };
    known.push(sighting);
    return sighting;
  };
}
