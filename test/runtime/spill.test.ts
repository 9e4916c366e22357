import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { HeldTexts, spillingBuffer } from "../../lib/sync/journal/spill.ts";

test("a bulky item is spilled at once, and leaves the room to others", async () => {
  const spilled = [];
  const hold = spillingBuffer(10, async (item) => {
    spilled.push(item);
    return async () => item;
  });
  await hold("bulky", 8, true);
  await hold("fits", 8, false);
  await hold("late", 8, false);
  expect(spilled).toEqual(["bulky", "late"]);
});

test("texts come back from a large file as they were, whether they compress or not", async () => {
  const texts = new HeldTexts(0);
  await texts.hold("x".repeat(65 * 2 ** 20));
  const given = ["é😀".repeat(50_000), randomBytes(100_000).toString("base64"), "a"];
  const held = await Promise.all(given.map((text) => texts.hold(text)));
  expect(await Promise.all(held.map((read) => read()))).toEqual(given);
  await texts.close();
});
