/** Which changed rows belong in one transaction, by the foreign keys and unique indexes of either site. */
import type { Limits } from "../../../model/limits.ts";
import { formatName, sameName } from "../../../model/names.ts";
import type { ForeignKey } from "../../../model/schema.ts";
import { type Key, type Row, sizeOf, textOf } from "../../../model/values.ts";
import type { Target, TargetTable } from "../../schema/target-table.ts";
import { type Firmness, TIE, type Ties } from "./backlog.ts";

/** Some of a row's columns. Their values, after `tag`, name what the row holds or refers to. */
interface Place {
  readonly tag: string;
  readonly positions: readonly number[];
}

interface Relations {
  readonly parents: (Place & { readonly firmness: Firmness })[];
  /** The tables that the row's triggers write, and that it has no reference to. */
  readonly written: string[];
  /** The columns that children refer to. */
  readonly referred: Place[];
  readonly uniques: Place[];
  /** The first few columns outside the key. */
  readonly values: Place;
}

/** In the source's names. */
interface Reference extends Pick<ForeignKey, "columns" | "parentColumns"> {
  readonly parent?: TargetTable;
  readonly cascades?: boolean;
}

const LONGEST_TAG = 200;
const COMPARED_COLUMNS = 4;

const SOFT: readonly Firmness[] = [TIE.owner, TIE.close, TIE.other];

/** `before` and `after` have the link's columns. An insert has no `before`, and a delete no `after`. */
export function tiesOf(target: Target, table: TargetTable, before?: Row, after?: Row): Ties {
  const { offers, wants }: Ties = { offers: [], wants: [] };
  const { parents, written, referred, uniques, values } = relationsOf(target).get(table) as Relations;
  const tagsOf = (place: Place): (string | undefined)[] => [tagOf(place, before), tagOf(place, after)];

  for (const place of parents) {
    const [old, now] = tagsOf(place);
    if (now) wants.push([`new ${now}`, TIE.needs]);
    if (old && old !== now) wants.push([`gone ${old}`, TIE.needs]);
    for (const tag of new Set([old, now])) {
      if (!tag) continue;
      offers.push(`child ${place.firmness} ${tag}`);
      wants.push([`kept ${tag}`, place.firmness]);
      if (table.linked.feedsTotals && place.firmness !== TIE.other) wants.push([`adopted ${tag}`, TIE.needs]);
    }
  }
  for (const id of written) {
    offers.push(`writes ${id}`);
    wants.push([`adopted ${id}`, TIE.needs]);
  }
  for (const place of referred) {
    const [old, now] = tagsOf(place);
    if (now) offers.push(`${old === now ? "kept" : "new"} ${now}`);
    if (old && old !== now) offers.push(`gone ${old}`);
    for (const firmness of SOFT) {
      if (now) wants.push([`child ${firmness} ${now}`, firmness]);
      if (old && old !== now) wants.push([`child ${firmness} ${old}`, TIE.needs]);
    }
  }
  for (const place of uniques) {
    const [old, now] = tagsOf(place);
    if (old === now) continue;
    if (old) offers.push(`freed ${old}`);
    if (now) wants.push([`freed ${now}`, TIE.needs]);
  }
  // Not every log tells a changed key. A delete and an insert with the same values may be one, so they go together.
  const alike = before && after ? undefined : tagOf(values, before ?? after)?.slice(0, LONGEST_TAG);
  if (alike) {
    offers.push(`${before ? "deleted" : "inserted"} ${alike}`);
    wants.push([`${before ? "inserted" : "deleted"} ${alike}`, TIE.close]);
  }
  return { offers, wants };
}

/** Whether a change's ties may follow from the row that it replaces, where no row of the table is deleted. */
export function tiesNeedRow(target: Target, table: TargetTable): boolean {
  const { parents, referred, uniques } = relationsOf(target).get(table) as Relations;
  return parents.length + referred.length + uniques.length > 0;
}

/**
 * Ties an adopted row to all the changed children that it owns or whose triggers write it, however many they are. With no
 * reference to tell those, it is tied to every changed row whose triggers write its table.
 */
export function tieAdopted({ offers, wants }: Ties, table: TargetTable): void {
  for (const want of wants) if (want[0].startsWith("child ") && want[1] !== TIE.other) want[1] = TIE.needs;
  for (const [tag] of wants)
    if (tag.startsWith(`child ${TIE.owner} `)) offers.push(tag.replace(`child ${TIE.owner}`, "adopted"));
  offers.push(`adopted ${table.id}`);
  wants.push([`writes ${table.id}`, TIE.needs]);
}

/** Ties the two halves of a changed key. `name` is of the new key's change. */
export const movedTag = (name: string): string => `moved ${name}`;

/** A deleted row and a new one may be the halves of a key that was changed out of the slice. See `likenessesOf`. */
export function tieHandover(
  { offers, wants }: Ties,
  table: TargetTable,
  likenesses: readonly ((row: Row) => string)[],
  before?: Row,
  after?: Row,
): void {
  for (const likeness of before && after ? [] : likenesses) {
    const tag = `${table.id} ${likeness(before ?? after ?? [])}`;
    offers.push(`${before ? "left" : "came"} ${tag}`);
    wants.push([`${before ? "came" : "left"} ${tag}`, TIE.needs]);
  }
}

/** Names a row's change. Keys such as `abc` and `ABC` are different changes, tied together by their unique key. */
export const changeName = (table: TargetTable, key: Key): string => `${JSON.stringify(key)} ${table.id}`;

export const keyNamedBy = (name: string, table: string): Key => JSON.parse(name.slice(0, -table.length - 1)) as Key;

export const weightOf = ({ pieceRows, pieceBytes }: Limits, row: Row = []): number =>
  Math.max(1, (sizeOf(row) * pieceRows) / pieceBytes);

/** Values that any collation may hold equal get one tag. Too many ties only make a piece larger. */
function tagOf({ tag, positions }: Place, row: Row | undefined): string | undefined {
  if (!row) return undefined;
  const loose = positions.map((position) => {
    const value = row[position] ?? null;
    if (value === null || typeof value === "number") return value;
    const text = textOf(value).normalize("NFKD").replace(/\p{M}/gu, "").trim().toLowerCase();
    return text !== "" && Number.isFinite(Number(text)) && text.length < 16 ? Number(text) : text;
  });
  // A row with NULL in a foreign key refers to nothing, and many rows may have NULL in a unique column.
  return loose.every((value) => value === null) ? undefined : `${tag} ${loose.join()}`;
}

const known = new WeakMap<Target, Map<TargetTable, Relations>>();

function relationsOf(target: Target): Map<TargetTable, Relations> {
  let all = known.get(target);
  if (all) return all;
  all = new Map(
    target.tables.map((table) => [
      table,
      { parents: [], written: [], referred: [], uniques: uniquesOf(table), values: valuesOf(table) },
    ]),
  );
  for (const [child, { parents, written }] of all) {
    const references = referencesOf(target, child);
    for (const table of child.linked.feedsTotals ? target.tables : [])
      if (writes(child, table) && references.every(({ parent }) => parent !== table)) written.push(table.id);
    const owner =
      references.find(({ cascades }) => cascades) ??
      references.find(({ columns }) => columns.includes(child.keyNames[0] ?? "")) ??
      references[0];
    for (const reference of references) {
      const parent = reference.parent as TargetTable;
      const referred = placeOf(parent, reference.parentColumns);
      const others = all.get(parent)?.referred;
      if (!others?.some(({ tag }) => tag === referred.tag)) others?.push(referred);
      const firmness = reference === owner ? TIE.owner : writes(child, parent) ? TIE.close : TIE.other;
      parents.push({ ...placeOf(child, reference.columns), tag: referred.tag, firmness });
    }
  }
  known.set(target, all);
  return all;
}

function placeOf(table: TargetTable, columns: readonly string[]): Place {
  const positions = table.positionsOf(columns);
  return { tag: `${table.id} ${positions}`, positions };
}

const sourceNames = (table: TargetTable | undefined, columns: readonly string[]): string[] =>
  columns.map((own) => table?.linked.columns.find(({ name }) => table.column(name)?.name === own)?.name ?? "");

const distinct = <T>(items: readonly T[], nameOf: (item: T) => string): T[] =>
  items.filter((item, i) => items.findIndex((other) => nameOf(other) === nameOf(item)) === i);

/**
 * The columns by which a delete and an insert are taken for a changed key. None if the database generates the table's
 * ids.
 */
function valuesOf(table: TargetTable): Place {
  const others = table.linked.ownIds ? [] : table.columnNames.filter((name) => !table.keyNames.includes(name));
  return placeOf(table, others.slice(0, COMPARED_COLUMNS));
}

function uniquesOf(table: TargetTable): Place[] {
  const indexes = [
    ...(table.hasSpellings ? [table.keyNames] : []),
    ...[{ columns: table.linked.source.key }, ...table.linked.source.uniques].map(({ columns }) => columns),
    ...table.table.uniques.map(({ columns }) => sourceNames(table, columns)),
  ].filter((columns) => table.hasSpellings || `${columns}` !== `${table.keyNames}`);
  return distinct(
    indexes.map((columns) => placeOf(table, columns)),
    ({ tag }) => tag,
  );
}

/** The hub's foreign keys, the branch's own, and columns that hold ids without one; in the order of their columns. */
function referencesOf(target: Target, child: TargetTable): Reference[] {
  const references = [
    ...child.linked.source.foreignKeys.map((key) => ({
      ...key,
      parent: target.byId.get(formatName(key.parent)),
      cascades: key.onDelete === "CASCADE",
    })),
    ...child.table.foreignKeys.map((key) => {
      const parent = target.linkedAs(key.parent);
      return {
        parent,
        columns: sourceNames(child, key.columns),
        parentColumns: sourceNames(parent, key.parentColumns),
      };
    }),
    ...[...child.references].map(([column, root]) => {
      const parent = target.byId.get(root);
      return { parent, columns: [column], parentColumns: parent?.keyNames.slice(0, 1) ?? [] };
    }),
  ].filter(({ parent, columns, parentColumns }) => parent && (parent !== child || `${columns}` !== `${parentColumns}`));
  const first = ({ columns }: Reference): number => placeOf(child, columns).positions[0] ?? 0;
  return distinct<Reference>(references, ({ parent, columns }) => `${parent?.id} ${columns}`).sort(
    (a, b) => first(a) - first(b),
  );
}

const writes = (child: TargetTable, parent: TargetTable): boolean =>
  (child.table.triggers ?? []).some(({ writes }) => writes.some(({ table }) => sameName(table, parent.table.name)));
