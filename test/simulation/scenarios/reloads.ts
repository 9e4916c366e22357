/** Reloads that come of what the application or a person does, with no history lost. */
const ORDINARY =
  /resync was requested|too many|as after a TRUNCATE|must be sent again|is read again with|it follows|columns or options changed/;

/** A reload mends almost anything, so it would hide history that rowferry itself has lost. */
export function forbidNeedlessReloads(world, historyMayBeLost: (reason: string) => boolean) {
  world.listeners.push(({ type, link, reason }) => {
    if (type === "reloading" && !ORDINARY.test(reason) && !historyMayBeLost(reason))
      world.scheduler.fail("needless reload", `No fault has lost any history, yet ${link} reloads: ${reason}`);
  });
}
