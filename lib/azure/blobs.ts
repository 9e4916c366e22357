import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { constants, gunzip, gzip } from "node:zlib";
import type { BlockBlobUploadOptions, ContainerClient } from "@azure/storage-blob";
import { Refused } from "../model/errors.ts";
import type { Blobs, Direction } from "../model/storage.ts";
import type { Account } from "./account.ts";
import { codeOf, creatingOnDemand, deadline, guarded, statusOf, unlessMissing } from "./calls.ts";

const compress = promisify(gzip);
const inflate = promisify(gunzip);

/** Long enough for the largest row on a branch's slow line. */
const TRANSFER_MS = 10 * 60_000;
// Each chunk is a trip to the thread pool and back, which a busy event loop makes slow.
const CHUNK_BYTES = 256 * 1024;

/** One direction of a link's container: gzipped text under the prefix `main/` or `up/`. */
/** Names are read from what agents write. One with `..` would become the address of another link's blob. */
const PLAIN_NAME = /^[\w-]+(\/[\w-]+)*$/;

export class AzureBlobs implements Blobs {
  readonly #account: Account;
  readonly #container: ContainerClient;
  readonly #prefix: string;
  readonly #maxBytes: number;

  /** `maxBytes` caps a blob's text, so that an untrusted branch cannot exhaust the hub's memory. */
  constructor(account: Account, container: string, direction: Direction, maxBytes: number) {
    this.#account = account;
    this.#container = account.container(container);
    this.#prefix = `${direction}/`;
    this.#maxBytes = maxBytes;
  }

  create(name: string, text: string): Promise<boolean> {
    return this.#guarded(async () => {
      const writer = randomUUID();
      try {
        await this.#upload(name, text, { conditions: { ifNoneMatch: "*" }, metadata: { writer } });
        return true;
      } catch (error) {
        if (codeOf(error) !== "BlobAlreadyExists" && statusOf(error) !== 412) throw error;
        // When the answer to a write is lost, the SDK's retry finds the name taken by that very write.
        const taken = await unlessMissing(this.#container.getBlobClient(this.#path(name)).getProperties(deadline()));
        return taken?.metadata?.writer === writer;
      }
    });
  }

  put(name: string, text: string): Promise<void> {
    return this.#guarded(() => this.#upload(name, text, {}));
  }

  read(name: string): Promise<string | undefined> {
    return this.#guarded(async () => {
      const blob = this.#container.getBlobClient(this.#path(name));
      const response = await unlessMissing(blob.download(0, undefined, deadline(TRANSFER_MS)));
      const body = response?.readableStreamBody;
      if (!body) return undefined;
      if ((response.contentLength ?? 0) > this.#maxBytes) {
        (body as Readable).destroy();
        throw this.#unreadable(name);
      }
      const options = { maxOutputLength: this.#maxBytes, chunkSize: CHUNK_BYTES };
      const bytes = await inflate(await buffer(body), options).catch(() => {
        throw this.#unreadable(name);
      });
      return bytes.toString();
    });
  }

  async *list(prefix: string): AsyncIterable<{ readonly name: string; readonly writtenAt: number }> {
    let continuationToken: string | undefined;
    do {
      const listing = this.#container.listBlobsFlat({ prefix: this.#prefix + prefix, ...deadline() });
      const page = await this.#guarded(() => unlessMissing(listing.byPage({ continuationToken }).next()));
      if (!page || page.done) return;
      for (const { name, properties } of page.value.segment.blobItems) {
        if (PLAIN_NAME.test(name))
          yield { name: name.slice(this.#prefix.length), writtenAt: properties.lastModified.getTime() };
      }
      continuationToken = page.value.continuationToken;
    } while (continuationToken);
  }

  async remove(name: string): Promise<void> {
    await this.#guarded(() => unlessMissing(this.#container.deleteBlob(this.#path(name), deadline())));
  }

  async #upload(name: string, text: string, options: BlockBlobUploadOptions): Promise<void> {
    const bytes = Buffer.from(text);
    if (bytes.length > this.#maxBytes) {
      throw new Refused({
        code: "row-too-large",
        cause: `A part of ${bytes.length} bytes is over the limit of ${this.#maxBytes}.`,
        remedy: "Omit the column that holds the huge value, with `columns`.",
      });
    }
    const body = await compress(bytes, { level: constants.Z_BEST_SPEED, chunkSize: CHUNK_BYTES });
    const blob = this.#container.getBlockBlobClient(this.#path(name));
    await creatingOnDemand(
      () => blob.upload(body, body.length, { ...options, ...deadline(TRANSFER_MS) }),
      () => this.#container.createIfNotExists(deadline()),
    );
  }

  #path(name: string): string {
    if (PLAIN_NAME.test(name)) return this.#prefix + name;
    throw new Refused({
      code: "blob-damaged",
      cause: `The link's state names a blob that is not in ${this.#container.containerName}.`,
      remedy: "Run `rowferry resync` on the link.",
    });
  }

  #unreadable(name: string): Refused {
    return new Refused({
      code: "blob-damaged",
      cause: `The blob ${this.#container.containerName}/${this.#prefix}${name} is damaged, or over the limit of ${this.#maxBytes} bytes.`,
      remedy: "Run `rowferry resync` on the link.",
    });
  }

  #guarded<T>(call: () => Promise<T>): Promise<T> {
    return guarded(this.#account, `container ${this.#container.containerName}`, call);
  }
}
