/** The pool of connections, which is replaced whole when its server has stopped being the primary. */
import mssql from "mssql";
import "./node-20.ts";

/**
 * The driver's `begin` then only sets a connection aside, and the transaction's first batch says BEGIN TRANSACTION, which
 * saves a round trip. The server announces that transaction as any other, so the driver commits it and sees it end.
 */
function leaveBeginToSql(connection: Parameters<NonNullable<mssql.config["beforeConnect"]>>[0]): void {
  connection.beginTransaction = (begun: (error: null) => void): void => begun(null);
}

interface Generation {
  readonly pool: mssql.ConnectionPool;
  users: number;
}

export class Connections {
  readonly #config: mssql.config;
  #current: Generation;

  constructor(config: mssql.config) {
    this.#config = config;
    this.#current = this.#open();
  }

  /** A replaced pool is closed by its last user, so no work is cut short. */
  async use<T>(work: (pool: mssql.ConnectionPool) => Promise<T>): Promise<T> {
    const generation = this.#current;
    generation.users++;
    try {
      return await work(generation.pool);
    } finally {
      if (--generation.users === 0 && generation !== this.#current) await generation.pool.close();
    }
  }

  /** Replaces `pool` after a failover. Sockets to an old primary stay healthy, so it would never find the new one. */
  replace(pool: mssql.ConnectionPool): void {
    if (pool === this.#current.pool) this.#current = this.#open();
  }

  close(): Promise<void> {
    return this.#current.pool.close();
  }

  #open(): Generation {
    const pool = new mssql.ConnectionPool({
      ...this.#config,
      beforeConnect: (connection) => {
        this.#config.beforeConnect?.(connection);
        leaveBeginToSql(connection);
      },
    });
    // An idle connection that breaks is replaced; without a listener, its error would end the process.
    pool.on("error", () => {});
    return { pool, users: 0 };
  }
}
