import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import type { BlockBlobUploadOptions, ContainerClient } from "@azure/storage-blob";
import type { Limits } from "../model/limits.ts";
import type { Blobs, Direction } from "../model/storage.ts";
import type { Account } from "./account.ts";
import { BlobFormat, PLAIN_NAME } from "./blob-format.ts";
import { codeOf, creatingOnDemand, deadline, guarded, statusOf, unlessMissing } from "./calls.ts";

/** Long enough for the largest row on a branch's slow line. */
const TRANSFER_MS = 10 * 60_000;

export class AzureBlobs implements Blobs {
  readonly #account: Account;
  readonly #container: ContainerClient;
  readonly #format: BlobFormat;

  constructor(account: Account, container: string, direction: Direction, limits: Limits) {
    this.#account = account;
    this.#container = account.container(container);
    this.#format = new BlobFormat(container, direction, limits);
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
        const taken = await unlessMissing(
          this.#container.getBlobClient(this.#format.path(name)).getProperties(deadline()),
        );
        return taken?.metadata?.writer === writer;
      }
    });
  }

  put(name: string, text: string | Buffer): Promise<void> {
    return this.#guarded(() => this.#upload(name, text, {}));
  }

  read(name: string): Promise<string | undefined> {
    return this.#guarded(async () => {
      const blob = this.#container.getBlobClient(this.#format.path(name));
      const response = await unlessMissing(blob.download(0, undefined, deadline(TRANSFER_MS)));
      const body = response?.readableStreamBody;
      if (!body) return undefined;
      if ((response.contentLength ?? 0) > this.#format.maxBytes) {
        (body as Readable).destroy();
        throw this.#format.unreadable(name);
      }
      return this.#format.decode(name, Buffer.concat(await (body as Readable).toArray()));
    });
  }

  async *list(prefix: string): AsyncIterable<{ readonly name: string; readonly writtenAt: number }> {
    let continuationToken: string | undefined;
    do {
      const listing = this.#container.listBlobsFlat({ prefix: this.#format.prefix + prefix, ...deadline() });
      const page = await this.#guarded(() => unlessMissing(listing.byPage({ continuationToken }).next()));
      if (!page || page.done) return;
      for (const { name, properties } of page.value.segment.blobItems) {
        if (PLAIN_NAME.test(name))
          yield { name: name.slice(this.#format.prefix.length), writtenAt: properties.lastModified.getTime() };
      }
      continuationToken = page.value.continuationToken;
    } while (continuationToken);
  }

  async remove(name: string): Promise<void> {
    await this.#guarded(() => unlessMissing(this.#container.deleteBlob(this.#format.path(name), deadline())));
  }

  async #upload(name: string, text: string | Buffer, options: BlockBlobUploadOptions): Promise<void> {
    const body = await this.#format.encode(text);
    const blob = this.#container.getBlockBlobClient(this.#format.path(name));
    await creatingOnDemand(
      () => blob.upload(body, body.length, { ...options, ...deadline(TRANSFER_MS) }),
      () => this.#container.createIfNotExists(deadline()),
    );
  }

  #guarded<T>(call: () => Promise<T>): Promise<T> {
    return guarded(this.#account, `container ${this.#container.containerName}`, call);
  }
}
