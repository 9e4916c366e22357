/** What runs inside the thread of apply-thread.ts. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { loadConfig } from "../app/config/load.ts";
import { budget, handleMessage } from "../app/operations.ts";
import { openApp } from "../app/wiring.ts";
import type { Answer, Order, Settings } from "./apply-thread.ts";
import "./external-memory.ts";
import { ownText } from "./terminal.ts";

const port = parentPort as MessagePort;
const answer = (answer: Answer): void => port.postMessage(answer);

const { configPath, content, env = process.env, ...options } = workerData as Settings;
const app = await openApp({
  ...options,
  config: loadConfig(configPath, process.env, content),
  env,
  withoutTelemetry: true,
  report: (event) => answer({ type: "event", event }),
  reveal(error) {
    const text = ownText(error);
    if (text !== undefined) answer({ type: "reveal", text });
  },
});
app.storage.on("sent", (agent) => answer({ type: "sent", agent }));

const running = new Map<number, AbortController>();

port.on("message", (order: Order) => void obey(order));

async function obey(order: Order): Promise<void> {
  if (order.type === "stop") return running.get(order.id)?.abort();
  if (order.type === "close") {
    await app.close();
    // This ends the thread only, whatever sockets the SDKs keep.
    process.exit();
  }
  const { id, message, budgetMs } = order;
  const stop = new AbortController();
  running.set(id, stop);
  const [{ status }] = await Promise.allSettled([handleMessage(app, message, budget(budgetMs, stop.signal))]);
  running.delete(id);
  answer({ type: "handled", id, failed: status === "rejected" });
}
