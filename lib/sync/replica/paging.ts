/** Keyset paging. Each page is read whole, so the connection is free between pages. */
import { collect } from "../../model/chunks.ts";
import type { Chunks, Projection, Range, Reader } from "../../model/database.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Row } from "../../model/values.ts";
import { pick } from "../../model/values.ts";
import { AdaptivePageSize } from "../protocol/page-size.ts";

/** The projection's key must be among its columns. */
export async function* pagesOf(
  read: (projection: Projection, range: Range) => Promise<Row[]>,
  projection: Projection,
  pageSize = AdaptivePageSize.forPart(LIMITS),
  range: Range = {},
): Chunks {
  const keyPositions = projection.key.map((column) => projection.columns.indexOf(column));
  for (let { after } = range; ; ) {
    const limit = pageSize.rows;
    const rows = await read(projection, { ...range, after, limit });
    const last = rows.at(-1);
    if (last) yield rows;
    if (!last || rows.length < limit) return;
    after = pick(last, keyPositions);
    pageSize.learnFrom(rows);
  }
}

export function scanInPages(
  reader: Reader,
  projection: Projection,
  pageSize?: AdaptivePageSize,
  range?: Range,
): Chunks {
  return pagesOf((...page) => collect(reader.scan(...page)), projection, pageSize, range);
}
