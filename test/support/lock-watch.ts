// Fails any test in which storage is called from inside a write transaction, since the lock would then wait for it.
import { AsyncLocalStorage } from "node:async_hooks";
import { afterEach, expect } from "vitest";
import type { Database } from "../../lib/model/database.ts";

const transactions = new AsyncLocalStorage<{ open: boolean }>();
const watched = new WeakMap<Database, Database>();

/** The stack of each such call. They are collected, since the sync would report an error as a fault and go on. */
export const callsUnderLock: string[] = [];

afterEach(() => expect(callsUnderLock.splice(0)).toEqual([]));

export function noteStorageCall() {
  if (transactions.getStore()?.open) callsUnderLock.push(new Error("Storage was called under a write lock.").stack);
}

export function watchingWrites(database: Database): Database {
  const write: Database["write"] = async (work, options) => {
    const state = { open: true };
    try {
      return await database.write((transaction) => transactions.run(state, work, transaction), options);
    } finally {
      state.open = false;
    }
  };
  // A snapshot becomes a write transaction with its restore marker.
  const read: Database["read"] = async (work, options) => {
    const state = { open: false };
    try {
      return await database.read((snapshot) => {
        const writeRestoreMarker = snapshot.writeRestoreMarker.bind(snapshot);
        snapshot.writeRestoreMarker = (...args) => {
          state.open = true;
          return writeRestoreMarker(...args);
        };
        return transactions.getStore()?.open ? work(snapshot) : transactions.run(state, work, snapshot);
      }, options);
    } finally {
      state.open = false;
    }
  };
  if (!watched.has(database))
    watched.set(database, Object.create(database, { read: { value: read }, write: { value: write } }));
  return watched.get(database);
}
