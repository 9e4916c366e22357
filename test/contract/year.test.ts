import { describe, expect, onTestFinished, test, vi } from "vitest";
import { CAPTURES } from "../support/databases.ts";
import { World } from "../support/world.ts";
import { openShop } from "../support/year.ts";

const MINUTE = 60_000;
const TEN_DAYS = 14_400 * MINUTE;

describe.each(CAPTURES)("a year with nobody watching, on %s by %s", (engine, capture) => {
  test("the application writes and migrates, and a copy and a branch end equal to it", {
    timeout: 600_000,
  }, async () => {
    const { databases, links, work, months, expectEqual } = await openShop(engine, { capture });
    const world = new World(databases, links);
    await world.setup();

    // A catalog is cached by the process's own clock.
    const [start, uptime] = [world.now, performance.now.bind(performance)];
    const clock = vi.spyOn(performance, "now").mockImplementation(() => uptime() + world.now - start);
    onTestFinished(() => clock.mockRestore());
    /** All that `run` does: the timer fires, and messages are handled. */
    const run = async (turns) => {
      for (let turn = 0; turn < turns; turn++) {
        world.now += MINUTE;
        await world.tick();
        await world.deliver();
      }
    };
    const states = () => Promise.all(world.links.map(async (link) => (await link.status()).state));
    const untilBlocked = async () => {
      await run(2);
      expect(await states()).toEqual(["blocked", "ok"]);
    };

    await run(2);
    for (const migrate of months(untilBlocked)) {
      await work();
      await migrate();
      for (let third = 0; third < 3; third++) {
        await work();
        await run(1);
        world.now += TEN_DAYS;
      }
      await run(2);
      expect(await states()).toEqual(["ok", "ok"]);
    }

    await expectEqual();
    for (const link of world.links) expect(await link.status()).toMatchObject({ attention: [], notes: [] });
  });
});
