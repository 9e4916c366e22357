/** Names rowferry's triggers, and plans which to add and drop. */
import { createHash } from "node:crypto";
import type { Projection, Tracked } from "../model/database.ts";
import type { SetupStep } from "../model/installer.ts";
import { onTable } from "../model/installer.ts";
import { LIMITS } from "../model/limits.ts";
import { formatName, type TableName } from "../model/names.ts";
import { OWN_SCHEMA } from "../model/own-tables.ts";
import type { Column } from "../model/schema.ts";

export const LOG: TableName = { schema: OWN_SCHEMA, name: "log" };
export const LOG_KEYS = Array.from({ length: LIMITS.keyColumns }, (_, i) => `key${i}`);

/** `keys` triggers record which rows changed, `history` triggers how, and the others which may have moved. */
export type TrackerKind = "keys" | "history" | { readonly movedBy: readonly Column[] };

export function trackerKindsOf({ history, movedBy }: Tracked): TrackerKind[] {
  return ["keys", ...(history ? (["history"] as const) : []), ...(movedBy ? [{ movedBy }] : [])];
}

/** The trackers whose every entry is needed, so that an interruption of one calls for a reload. */
export const gaplessKindsOf = (table: Tracked): TrackerKind[] => trackerKindsOf({ ...table, history: false });

const hash = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 12);

/** Each capture needs these several times for each table. */
const keyTrackers = new WeakMap<Projection, number>();

/** The number under which one table's triggers write to the log. Links that match rows on the same key share it. */
export function trackerOf(projection: Projection, purpose: TrackerKind): number {
  const known = purpose === "keys" && keyTrackers.get(projection);
  if (known) return known;
  const columns = projection.key.map(({ name, type }) => [name, type.native, type.scale]);
  const logs = typeof purpose === "string" ? purpose : purpose.movedBy.map(({ name }) => name);
  const tracker = Number.parseInt(hash(JSON.stringify([formatName(projection.table.name), columns, logs])), 16);
  if (purpose === "keys") keyTrackers.set(projection, tracker);
  return tracker;
}

export const triggerPrefix = (tracker: number): string => `rowferry_${tracker.toString(16).padStart(12, "0")}_`;

export const prefixOf = (trigger: string): string => trigger.replace(/[^_]+$/, "");

export const isOwnTrigger = (name: string): boolean => /^rowferry_[0-9a-f]{12}_[0-9a-f]{12}$/.test(name);

export interface Trigger {
  readonly name: string;
  readonly table: TableName;
}

/** The name holds a hash of the body, so that the catalog alone says whether a trigger is up to date. */
export function triggerName(tracker: number, body: string): string {
  return triggerPrefix(tracker) + hash(body);
}

/** `Installer.triggeredAs`, given rowferry's triggers. */
export function triggeredAs(
  installed: readonly Trigger[],
  projection: Projection,
  names: readonly TableName[],
): TableName | undefined {
  const own = installed.filter(({ table }) => formatName(table) === formatName(projection.table.name));
  return names.find((name) => {
    const prefix = triggerPrefix(trackerOf({ ...projection, table: { ...projection.table, name } }, "keys"));
    return own.some((trigger) => trigger.name.startsWith(prefix));
  });
}

export interface WantedTriggers {
  readonly projection: Projection;
  readonly purpose: TrackerKind;
  readonly triggers: readonly { readonly name: string; readonly sql: string }[];
}

const LOGGED = { keys: "changed keys", history: "history" };

/** Brings the installed triggers to the wanted ones. A tracker's old triggers go in the step that makes its new ones. */
export function triggerSteps<T extends Trigger & { readonly disabled?: boolean }>(
  wanted: readonly WantedTriggers[],
  installed: readonly T[],
  options: { readonly trackedByOthers?: readonly TableName[]; readonly warning: string; drop(trigger: T): string },
): SetupStep[] {
  const steps: SetupStep[] = [];
  const unclaimed = new Set(installed);
  for (const [prefix, { projection, purpose, triggers }] of new Map(
    wanted.map((want) => [triggerPrefix(trackerOf(want.projection, want.purpose)), want]),
  )) {
    const present = installed.filter(({ name }) => name.startsWith(prefix));
    for (const trigger of present) unclaimed.delete(trigger);
    const table = formatName(projection.table.name);
    const working = present.filter((trigger) => !trigger.disabled && formatName(trigger.table) === table);
    const isWorking = ({ name }: { name: string }): boolean => working.some((trigger) => trigger.name === name);
    if (present.length === triggers.length && triggers.every(isWorking)) continue;
    steps.push({
      ...onTable(
        `Add triggers that log the ${typeof purpose === "string" ? LOGGED[purpose] : "moves between slices"} of`,
        table,
      ),
      warning: options.warning,
      retracks: [projection.table.name],
      sql: [...present.map(options.drop), ...triggers.map(({ sql }) => sql)],
    });
  }
  const unused = [...unclaimed].filter(({ table }) => isReleased(table, options.trackedByOthers));
  if (unused.length > 0) {
    const tables = [...new Set(unused.map(({ table }) => formatName(table)))].join(", ");
    steps.push({
      description: `Drop rowferry's outdated triggers on ${tables}`,
      sql: unused.map(options.drop),
    });
  }
  return steps;
}

/** Whether it is known that no other link tracks the table. */
export const isReleased = (table: TableName, trackedByOthers?: readonly TableName[]): boolean =>
  trackedByOthers?.every((other) => formatName(other).toLowerCase() !== formatName(table).toLowerCase()) ?? false;
