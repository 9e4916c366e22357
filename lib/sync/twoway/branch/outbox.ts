/** The branch's batch in flight: how it is stored, and how its edits become unsent again. */
import type { Database } from "../../../model/database.ts";
import { type Key, sizeOf } from "../../../model/values.ts";
import { namingOf } from "../../apply/constraints/triggers.ts";
import type { KeyChange } from "../../apply/key-changes.ts";
import type { ApplySession } from "../../apply/session.ts";
import { triggersThatRan } from "../../capture/triggers.ts";
import type { Context } from "../../journal/context.ts";
import type { Held } from "../../journal/spill.ts";
import type { UpBatch } from "../../protocol/batch.ts";
import { serialise } from "../../protocol/format.ts";
import { type Base, basesOf } from "../../replica/bases.ts";
import type { TargetKey } from "../../replica/keys.ts";
import { MetadataStore } from "../../replica/metadata.ts";
import { withhold } from "../../replica/withheld.ts";
import { lineageOf } from "../../schema/branch-columns.ts";
import type { TargetTable } from "../../schema/target-table.ts";
import { type Edit, type EditsPart, putEdits } from "../edits.ts";
import { abridged } from "../large-values.ts";

/**
 * The batch in flight, kept at the branch until the hub acknowledges it, so that it can be published again if storage loses it.
 * It has digests for large values. The hub declines such a copy, and the branch then reads the rows again.
 */
export function outboxOf({ database, context }: { database: Database; context: Context }): MetadataStore<EditsPart> {
  return new MetadataStore(database, "outbox", context.link.id);
}

export async function* outboxParts(session: ApplySession): AsyncIterable<[TargetTable, EditsPart]> {
  for await (const page of outboxOf(session).pages(session.transaction)) {
    for (const [, part] of page) {
      const table = session.target.byId.get(part.table);
      if (table) yield [table, part];
    }
  }
}

/** Changes of key that the hub has not taken, and the log will not tell again: `all` that were logged, and the `inferred`. */
export const unsentKeyChanges = (
  { database, context }: ApplySession,
  table: TargetTable,
): MetadataStore<readonly KeyChange[]> => new MetadataStore(database, "key changes", context.link.id, table.id);

/** Both keys of each change that the hub has yet to take. */
export async function unsentHalves(session: ApplySession, table: TargetTable): Promise<TargetKey[]> {
  const stored = await unsentKeyChanges(session, table).get(session.transaction, ["all", "inferred"]);
  return session.ids.targetKeys(
    table,
    stored.flatMap((changes = []) => changes.flat()),
  );
}

/** Makes the `wanted` changes of key in a part of the batch in flight unsent again. */
export async function keepKeyChanges(
  session: ApplySession,
  table: TargetTable,
  { rekeyed = [], handedOver = [] }: EditsPart,
  wanted: (change: KeyChange) => boolean = () => true,
): Promise<void> {
  const kinds = Object.entries({ all: rekeyed.filter(wanted), inferred: handedOver.filter(wanted) });
  await unsentKeyChanges(session, table).put(
    session.transaction,
    kinds.filter(([, changes]) => changes.length > 0),
  );
}

function abridgedEdit({ linked }: TargetTable, edit: Edit): Edit {
  const row = edit.row && abridged(linked, edit.row);
  return row === edit.row ? edit : { ...edit, row };
}

export class Outbox {
  readonly number: number;
  parts = 0;
  rows = 0;
  /** The changes of key in the table that is being gathered, in the hub's ids. */
  keyChanges: KeyChange[] = [];
  handedOver: KeyChange[] = [];
  unpaired: NonNullable<EditsPart["unpaired"]> = [];
  /** The batch is a piece of a backlog. */
  partial = false;
  /** The logged and the inferred changes of key, for each table gathered so far, in the branch's ids. */
  readonly moved = new Map<string, readonly KeyChange[]>();
  /** How many more withheld rows may join, and whether some are left for the next batch. */
  questionsLeft: number;
  leavesQuestions = false;
  /** The parts as they go to storage, with their large values. */
  readonly #whole: Held<string>[] = [];
  readonly #session: ApplySession;
  readonly #described = new Set<TargetTable>();

  /** With `takesAll`, any number of withheld rows may join. */
  constructor(session: ApplySession, number: number, takesAll: boolean) {
    this.#session = session;
    this.number = number;
    this.questionsLeft = takesAll ? Infinity : session.context.limits.pieceRows;
  }

  /** Stores the edits, which must be in the hub's ids, in parts of about `partBytes`. */
  async add(table: TargetTable, edits: readonly Edit[]): Promise<void> {
    const { partBytes } = this.#session.context.limits;
    let part: Edit[] = [];
    let bytes = 0;
    for (const [i, edit] of edits.entries()) {
      part.push(edit);
      bytes += sizeOf(edit.base ?? []) + sizeOf(edit.row ?? []);
      if (bytes < partBytes && i < edits.length - 1) continue;
      await this.put(table, { edits: part });
      [part, bytes] = [[], 0];
    }
    this.rows += edits.length;
  }

  async put(table: TargetTable, content: Pick<EditsPart, "edits" | "origins">): Promise<void> {
    const about = this.#described.has(table) ? {} : await this.#describe(table);
    this.#described.add(table);
    const part = { table: table.id, columns: table.columnNames, ...about, ...content };
    const { transaction, ledger, texts } = this.#session;
    this.#whole.push(await texts.hold(serialise(part)));
    // The batch after a declined one is kept whole, so an upload that always breaks off cannot hold its edits up for ever.
    const kept = ledger.branch?.whole ? part : { ...part, edits: part.edits.map((edit) => abridgedEdit(table, edit)) };
    await outboxOf(this.#session).putLarge(transaction, [String(this.parts++).padStart(9, "0"), kept]);
  }

  /** Call after the commit, within the same try. */
  async upload(context: Context, batch: UpBatch): Promise<void> {
    for (const [index, json] of this.#whole.entries()) await putEdits(context, batch, index, await json());
  }

  async #describe(table: TargetTable): Promise<Partial<EditsPart>> {
    const { database, transaction, target, ledgerName } = this.#session;
    const naming = namingOf(target.tables, "source");
    const atHub = new Map(table.linked.columns.map(({ name }) => [table.column(name)?.name, name]));
    return {
      lineage: lineageOf(table.linked.source),
      uniques: [...table.table.uniques, { columns: table.table.key }].map(({ columns }) =>
        columns.map((name) => atHub.get(name) ?? ""),
      ),
      references: [...table.references],
      triggers: await triggersThatRan(database, transaction, [table.table], naming, ledgerName),
      rekeyed: this.keyChanges,
      handedOver: this.handedOver.length > 0 ? this.handedOver : undefined,
      unpaired: this.unpaired.length > 0 ? this.unpaired : undefined,
      partial: (this.partial && this.unpaired.length > 0) || undefined,
    };
  }
}

/** Gives these keys, as they were sent, the bases that they had before batch `number`. */
export async function restoreBases(
  session: ApplySession,
  table: TargetTable,
  keys: readonly Key[],
  number: number,
): Promise<void> {
  const bases = basesOf(session, table);
  const found = await bases.get(await session.ids.targetKeys(table, keys));
  const sent = found.flatMap((base) => (base?.sent === number ? base : []));
  await bases.remove(sent.filter(({ before }) => !before).map(({ key }) => key));
  await bases.put(
    sent.flatMap(({ values, before, sent: _, ...kept }): Base[] =>
      before ? [{ ...kept, values: before, deleted: values ? undefined : true }] : [],
    ),
  );
}

/** Takes back a batch that the hub will never apply, so that its edits join the next one. */
export async function takeBack(session: ApplySession, number: number): Promise<void> {
  for await (const [table, part] of outboxParts(session)) {
    const keys = part.edits.map(({ key }) => key).filter((key) => key.length === table.keyNames.length);
    await restoreBases(session, table, keys, number);
    await withhold(session, table, keys);
    await keepKeyChanges(session, table, part);
  }
  await outboxOf(session).clear(session.transaction);
}
