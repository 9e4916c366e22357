/** A temporary file for texts that do not fit in memory. */
import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { constants, deflateRaw, deflateRawSync, inflateRaw } from "node:zlib";
import { Transient } from "../../model/errors.ts";

const [compress, inflate] = [promisify(deflateRaw), promisify(inflateRaw)];

/** Past this size, room on a small disk matters more than the time that compression takes. */
const PLAIN_BYTES = 64 * 1024 * 1024;

const SAMPLE_CHARACTERS = 16_384;

/** The base64 of a photograph or an archive is slow to compress, and shrinks by only a quarter. */
function packsWell(text: string): boolean {
  const sample = Buffer.from(text.slice(text.length / 2, text.length / 2 + SAMPLE_CHARACTERS));
  return deflateRawSync(sample, { level: constants.Z_BEST_SPEED }).length < sample.length * 0.7;
}

/** The file is made on first use and loses its name at once, so the system frees it however the process ends. */
export class TemporaryFile {
  #handle?: Promise<FileHandle>;
  #size = 0;

  /** Returns how to read the text again. */
  append(text: string): Promise<() => Promise<string>> {
    return guarded(async () => {
      this.#handle ??= openNameless();
      const handle = await this.#handle;
      const packed = this.#size > PLAIN_BYTES && packsWell(text);
      const bytes = packed ? await compress(text, { level: constants.Z_BEST_SPEED }) : undefined;
      const [start, length] = [this.#size, Buffer.byteLength(bytes ?? text)];
      this.#size += length;
      // Text is written as it is, since a Buffer of it would stay until the next garbage collection.
      const { bytesWritten } = await (bytes ? handle.write(bytes, 0, length, start) : handle.write(text, start));
      // A file takes or gives fewer bytes than it is asked to only when the disk is full or the file has been cut.
      if (bytesWritten < length) throw new Error("A short write.");
      return reader(handle, start, length, packed);
    });
  }

  async close(): Promise<void> {
    await this.#handle?.then((handle) => handle.close()).catch(() => {});
  }
}

/** Stands apart from `append`, so that the function which it returns keeps no text alive. */
function reader(handle: FileHandle, start: number, length: number, packed: boolean): () => Promise<string> {
  return () =>
    guarded(async () => {
      const bytes = Buffer.allocUnsafe(length);
      if ((await handle.read(bytes, 0, length, start)).bytesRead < length) throw new Error("A short read.");
      return (packed ? await inflate(bytes) : bytes).toString();
    });
}

async function openNameless(): Promise<FileHandle> {
  const path = join(tmpdir(), `rowferry-${randomUUID()}`);
  const handle = await open(path, "wx+", 0o600);
  await unlink(path);
  return handle;
}

async function guarded<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw new Transient({
      code: "file-unusable",
      cause: `A large batch could not be held in ${tmpdir()} (${(error as { code?: string }).code ?? "no data"}).`,
      remedy: "Make room there, or name another folder in TMPDIR, or on Windows in TEMP.",
    });
  }
}
