/** Applies batches in a second thread while the main thread captures, as separate instances do in Azure. */

import { once } from "node:events";
import { join } from "node:path";
import { SHARE_ENV, Worker } from "node:worker_threads";
import type { ThreadedApp } from "../app/runner/receiver.ts";
import type { App, AppOptions } from "../app/wiring.ts";
import type { AppEvent } from "../model/results.ts";
import type { Message } from "../model/storage.ts";
import { directionsOf, endsOf, serves } from "../sync/journal/context.ts";
import { ROOT } from "./manifest.ts";

/** The thread's entry point, without `.js`. A bundle keeps it at the same place. */
export const APPLY_WORKER = "dist/lib/cli/apply-worker";

export interface Settings extends Pick<AppOptions, "agent" | "limits"> {
  readonly configPath: string;
  readonly content: unknown;
  /** The environment to use in place of `process.env`. */
  readonly env?: NodeJS.ProcessEnv;
}

export type Order =
  | { readonly type: "handle"; readonly id: number; readonly message: Message; readonly budgetMs: number }
  | { readonly type: "stop"; readonly id: number }
  | { readonly type: "close" };

export type Answer =
  | { readonly type: "handled"; readonly id: number; readonly failed: boolean }
  | { readonly type: "event"; readonly event: AppEvent }
  | { readonly type: "reveal"; readonly text: string }
  | { readonly type: "sent"; readonly agent: string | undefined };

/** The main thread's handle on the apply thread. An uncaught error in that thread ends the whole process. */
class ApplyThread {
  readonly #worker: Worker;
  readonly #waiting = new Map<number, (failed: boolean) => void>();
  #lastId = 0;

  /** The thread opens the same config for itself, and reports through `app`. */
  constructor(app: App, env: NodeJS.ProcessEnv) {
    const { agent, limits } = app.services;
    this.#worker = new Worker(join(ROOT, `${APPLY_WORKER}.js`), {
      workerData: {
        configPath: app.config.path,
        content: app.config.content,
        env: env === process.env ? undefined : env,
        agent,
        limits,
      } satisfies Settings,
      // A copy of the environment would have case-sensitive names, unlike the real one on Windows.
      env: SHARE_ENV,
    });
    this.#worker.on("message", (answer: Answer) => {
      if (answer.type === "handled") this.#waiting.get(answer.id)?.(answer.failed);
      else if (answer.type === "sent") app.storage.emit("sent", answer.agent);
      else if (answer.type === "reveal") app.services.reveal?.(new Error(answer.text));
      else if (answer.event.type === "notice") app.notice(answer.event.problem, answer.event.link);
      else app.services.report(answer.event);
    });
  }

  /** Handles a message in the apply thread. Like `handleMessage`, it throws if the message should be tried again. */
  async handle(message: Message, budgetMs: number, signal: AbortSignal): Promise<void> {
    const id = ++this.#lastId;
    const stop = (): void => this.#send({ type: "stop", id });
    signal.addEventListener("abort", stop);
    this.#send({ type: "handle", id, message, budgetMs: signal.aborted ? 0 : budgetMs });
    const failed = await new Promise((resolve) => this.#waiting.set(id, resolve));
    signal.removeEventListener("abort", stop);
    this.#waiting.delete(id);
    if (failed) throw new Error("The message failed. The link's status has the cause.");
  }

  /** Ends the thread. Call only while no message is being handled. */
  async close(): Promise<void> {
    if (this.#lastId === 0) return void (await this.#worker.terminate());
    this.#send({ type: "close" });
    await once(this.#worker, "exit");
  }

  #send(order: Order): void {
    this.#worker.postMessage(order);
  }
}

/** Adds an apply thread to the app, unless this process writes to no database. */
export function withApplyThread(app: App, env: NodeJS.ProcessEnv): ThreadedApp {
  const written = app.links.flatMap(({ link }) => directionsOf(link).map((way) => endsOf(link, way).target));
  if (!written.some((end) => serves(app.services, end))) return app;
  let thread: ApplyThread | undefined;
  const applyThread = (): ApplyThread => {
    thread ??= new ApplyThread(app, env);
    return thread;
  };
  return { ...app, applyThread, close: () => Promise.resolve(thread?.close()).finally(() => app.close()) };
}
