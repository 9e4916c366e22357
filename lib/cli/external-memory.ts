/**
 * Bounds the garbage outside V8's heap, where Node keeps each text of over 1 MB that it decodes. V8 lets 64 MB of that pile
 * up in each thread before it collects, and has no setting for less.
 */
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const MOST_GROWTH = 16 * 2 ** 20;

let collect: (() => void) | undefined;
/** The least in use since the last collection here, so that memory which is still needed does not cause another. */
let least = Infinity;

new PerformanceObserver(() => {
  const bytes = getHeapStatistics().external_memory;
  least = Math.min(least, bytes);
  if (bytes - least < MOST_GROWTH) return;
  if (!collect) setFlagsFromString("--expose-gc");
  collect ??= runInNewContext("gc") as () => void;
  collect();
  least = Infinity;
}).observe({ entryTypes: ["gc"] });
