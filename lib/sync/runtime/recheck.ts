// Whoever asks for a sync expects it to see the schema as it is now.
import type { Endpoint } from "../../model/link.ts";
import type { Context } from "../journal/context.ts";
import type { State } from "../protocol/state.ts";
import { requestDigest } from "./schedule.ts";

/** The steps of a direct sync share one check of each database. `ahead` is as in `Database.recheckCatalog`. */
export function recheckCatalog(context: Context, { name }: Endpoint, state: State, ahead = false): Promise<void> {
  const occasion = `${requestDigest(state)} ${name}`;
  const recheck =
    context.rechecks?.get(occasion) ?? context.database(name).then((database) => database.recheckCatalog(ahead));
  context.rechecks?.set(occasion, recheck);
  return recheck;
}
