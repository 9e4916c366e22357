import type { Key, Row } from "../../../model/values.ts";
import type { Section } from "../../protocol/batch.ts";

/** Some of the hub's rows. Without `rows`, the hub does not have these keys. */
export interface Incoming {
  readonly keys: readonly Key[];
  readonly rows?: readonly Row[];
  readonly columns?: readonly string[];
  readonly reason?: Section["reason"];
  /** The new rows that the hub would not take, which are absent there without having been deleted. */
  readonly refused?: ReadonlySet<string>;
  /** If set, each branch row that these replace or remove is kept, with this explanation. */
  readonly keepAs?: string;
}
