/**
 * Bounds the memory that V8 keeps for short-lived objects, which a load would grow to 128 MB in each thread on Node 24. A
 * running process cannot lower its own limit, but it can stop the growth.
 */
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import "./external-memory.ts";

/** The size of a semi-space. V8's young generation is two semi-spaces. */
const MAIN_SEMI_SPACE_MB = 16;
const WORKER_SEMI_SPACE_MB = 8;

// Only threads that start later take these limits. The growth factor, set below, is shared by all threads.
for (const limit of ["min", "max"]) setFlagsFromString(`--${limit}-semi-space-size=${WORKER_SEMI_SPACE_MB}`);

// V8 would learn from a catalog's rows, which are kept, to put all that the driver reads straight into the old heap.
setFlagsFromString("--no-allocation-site-pretenuring");

let growing = true;

// An idle process shrinks its young generation, which must then be allowed to grow again.
new PerformanceObserver(() => {
  const bytes = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space")?.space_size ?? 0;
  const hasRoom = bytes <= MAIN_SEMI_SPACE_MB * 2 ** 20;
  if (hasRoom !== growing) setFlagsFromString(`--semi-space-growth-factor=${hasRoom ? 2 : 1}`);
  growing = hasRoom;
}).observe({ entryTypes: ["gc"] });
