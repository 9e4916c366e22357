/** The format of a branch's batch, and the hub's check of it. */
import { z } from "zod";
import { HistoryLost, Refused } from "../../model/errors.ts";
import type { Row, Value } from "../../model/values.ts";
import type { Context } from "../journal/context.ts";
import { Journal } from "../journal/journal.ts";
import type { UpBatch } from "../protocol/batch.ts";
import { deserialise } from "../protocol/format.ts";

const number = z.string().regex(/^-?(Infinity|\d[\d.e+]{0,30})$/);
const taggedValue = z.union([
  z.strictObject({ int: z.string().regex(/^-?\d{1,20}$/) }),
  z.strictObject({ real: number }),
  z.strictObject({ bytes: z.string() }),
  z.strictObject({ rawText: z.string() }),
]);
const digest = z.strictObject({ digest: z.string().max(64) });

/** Plain values are told by hand, since a union makes an error for each option that a value does not match. */
const isValue = (cell: unknown): boolean =>
  cell === null || typeof cell === "string" || Number.isFinite(cell) || taggedValue.safeParse(cell).success;
const rowWith = (isCell: (cell: unknown) => boolean): z.ZodType<Row> =>
  z.custom<Row>((cells) => Array.isArray(cells) && cells.every(isCell));

const value = z.custom<Value>(isValue);
const row = rowWith(isValue);
const abridgedRow = rowWith((cell) => isValue(cell) || digest.safeParse(cell).success);

const name = z.string().max(400);
const amount = z.string().regex(/^-?\d{1,400}(\.\d{1,400})?$/);
const names = z.array(name).readonly();

/** An edit without a base is an insert, one without a row is a delete, and one with neither asks for the hub's row. */
const edit = z.strictObject({
  key: row,
  base: abridgedRow.optional(),
  row: abridgedRow.optional(),
  /** The positions of the columns that are newer than the base. */
  unknown: z.array(z.number()).readonly().optional(),
  /** At the branch too, the row lacks its parent inside the link, or its delete has left children. */
  orphan: z.literal(true).optional(),
  /** The row is gone from the branch, but its log does not say that it was deleted. The hub keeps a copy. */
  inferred: z.literal(true).optional(),
  /** The branch has a second row whose key the hub treats as equal, such as `abc` beside `ABC`. */
  twin: z.literal(true).optional(),
  /** A new row that is outside the link's `where`. Only its key leaves the branch. */
  outside: z.literal(true).optional(),
  /** The row exceeds the size limit. It is sent without its large values, only so that the hub can hold the edit. */
  oversized: z.literal(true).optional(),
  /** The row's contribution, as the branch last heard it. */
  counted: z.strictObject({ counting: name, batch: z.number(), totals: z.record(name, amount) }).optional(),
  /** The branch had the row before the link, so its numbers are not added to the hub's. */
  adopted: z.literal(true).optional(),
  /** The row's total, or one that it feeds, may not count the children that the branch has. */
  drifted: z.literal(true).optional(),
  /** The hub's numbers for the totals that, in the base, count held rows too. */
  hubTotals: z.record(name, value).optional(),
  /** The row feeds a total, and was held after the last batch. */
  wasHeld: z.literal(true).optional(),
  /** Identifies the row's last change in the branch's log. */
  stamp: name.optional(),
});

const trigger = z.strictObject({
  table: name,
  name,
  events: z.array(z.enum(["insert", "update", "delete"])).readonly(),
  opaque: z.boolean().optional(),
  writes: z.array(z.strictObject({ table: name, columns: names.optional() })).readonly(),
});

const tagged = z.strictObject({
  name: z.string(),
  id: z.number().optional(),
  mark: z.string().optional(),
  refilledAt: z.number().optional(),
});

/** Some of one table's edits. The table's first part also says what the hub cannot know of the branch's table. */
const editsPart = z.strictObject({
  table: name,
  columns: z.array(z.string()).readonly(),
  edits: z.array(edit),
  /** The hub's table as the branch's definition has it, by which the hub traces the columns through later migrations. */
  lineage: z.strictObject({ id: z.number().optional(), columns: z.array(tagged).readonly() }).optional(),
  /** The columns of each unique index. */
  uniques: z.array(names).optional(),
  /** Each column that holds ids, with the table that numbers them. */
  references: z.array(z.tuple([name, name])).optional(),
  triggers: z.array(trigger).optional(),
  /** Changes of key from the branch's log: each is a deleted key, then an inserted key that may be the same row's. */
  rekeyed: z.array(z.tuple([row, row]).readonly()).optional(),
  /** Changes of key that were inferred, not logged. The hub takes both halves or neither, but moves no row in place. */
  handedOver: z.array(z.tuple([row, row]).readonly()).optional(),
  /**
   * Under Change Tracking: the other deleted and new keys, each with the version of the transaction that deleted or
   * inserted it. Null stands for any version. A delete waits while the hub holds a new row of its version.
   */
  unpaired: z.array(z.tuple([row, name.nullable()]).readonly()).optional(),
  /** Other rows of those transactions may travel in other batches. */
  partial: z.literal(true).optional(),
  /** For each new row that the hub will number: its provisional id, a token of its insert, and a digest of its values. */
  origins: z.array(row).optional(),
});

export type EditsPart = z.infer<typeof editsPart>;
export type Edit = EditsPart["edits"][number];

export const upJournal = ({ storage, link }: Context): Journal<never> => new Journal(storage.blobs(link.id, "up"));

/** `json` is a serialised `EditsPart`. */
export function putEdits(context: Context, batch: UpBatch, index: number, json: string): Promise<void> {
  return context.storage.blobs(context.link.id, "up").put(upJournal(context).partName(batch, index), json);
}

export function malformed(table?: string): Refused {
  return new Refused({
    code: "batch-invalid",
    table,
    cause: "The branch sent a table, a column or a value that is not part of the link.",
    remedy: "Run `rowferry setup` at the hub and then at the branch, with the same config.",
  });
}

/** The names of a batch's parts. A branch is not trusted to have named its batch as it should. */
export function* partNames(context: Context, batch: UpBatch): Iterable<string> {
  if (!/^[\w-]+$/.test(batch.id) || !Number.isSafeInteger(batch.number)) throw malformed();
  for (let index = 0; index < batch.parts; index++) yield upJournal(context).partName(batch, index);
}

/** Reads a batch's parts and validates each, since the hub does not trust what a branch has written. */
export async function* readEdits(context: Context, batch: UpBatch): AsyncIterable<EditsPart> {
  const blobs = context.storage.blobs(context.link.id, "up");
  for (const name of partNames(context, batch)) {
    const json = await blobs.read(name);
    if (json === undefined)
      throw new HistoryLost({
        code: "history-lost",
        cause: `A part of the branch's batch ${batch.number} is gone.`,
        remedy: "It will be sent again.",
      });
    const parsed = editsPart.safeParse(deserialise(json, "branch's batch"));
    if (!parsed.success) throw malformed();
    yield parsed.data;
  }
}
