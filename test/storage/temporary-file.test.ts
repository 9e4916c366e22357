import { expect, onTestFinished, test } from "vitest";
import { TemporaryFile } from "../../lib/sync/journal/temporary-file.ts";

test("texts whose letters take several bytes are each read back whole", async () => {
  const file = new TemporaryFile();
  onTestFinished(() => file.close());
  const texts = ["é表😀".repeat(1_000), "", "é".repeat(1_000), "end"];
  const readers = await Promise.all(texts.map((text) => file.append(text)));
  expect(await Promise.all(readers.map((read) => read()))).toEqual(texts);
});
