/** Runs a share of the seeds. As a worker thread, it sends their results to the main one. */
import { isMainThread, parentPort, workerData } from "node:worker_threads";
import { featuresOf } from "./coverage.js";
import { draw } from "./draw.js";
import { Layout } from "./layout.js";
import { loadBuild } from "./product.js";
import { runCase } from "./run.js";

export async function runShare({ from, end, stride, only }, setting, report) {
  for (let seed = from; seed < end; seed += stride) {
    const drawn = draw(seed, setting);
    const features = [
      ...Object.values(featuresOf(new Layout(drawn), drawn)).flat(),
      ...drawn.steps.map(({ kind }) => kind),
    ];
    if (only.every((feature) => features.includes(feature))) report({ seed, ...(await runCase(drawn, setting)) });
  }
}

if (!isMainThread)
  await runShare(workerData, { build: await loadBuild(workerData.lib) }, (result) => parentPort.postMessage(result));
