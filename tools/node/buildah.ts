import { join } from "node:path";
import { tempDir } from "../at_exit.ts";
import { run } from "../child.ts";
import { ctr } from "./containerd.ts";

/** It lies in a folder that only the node sees, so the host's own images are neither read nor changed. */
const STORAGE = "/var/lib/reroll-images";

export async function buildah(...args: string[]): Promise<string> {
  // buildah would otherwise create a folder with a lock file in the host's /etc.
  using scratch = tempDir("buildah");
  const config = join(scratch.path, "containers.conf");
  await Deno.writeTextFile(config, `[network]\nnetwork_config_dir = "${STORAGE}/networks"\n`);
  const storage = [`--root=${STORAGE}/root`, `--runroot=${STORAGE}/run`, "--storage-driver=overlay"];
  return await run("buildah", [...storage, ...args], { env: { CONTAINERS_CONF: config } });
}

/** Makes an image of one layer from a folder. `settings` are flags of `buildah config`. */
export async function imageFromFolder(name: string, folder: string, settings: readonly string[]): Promise<void> {
  const container = (await buildah("from", "scratch")).trim();
  await buildah("copy", container, folder, "/");
  await buildah("config", ...settings, container);
  await buildah("commit", "--rm", container, name);
}

/** Copies an image from buildah to the node, where pods find it under `name`. */
export async function loadImage(image: string, name = image): Promise<void> {
  using scratch = tempDir("image");
  const archive = join(scratch.path, "image.tar");
  await buildah("push", image, `docker-archive:${archive}:${name}`);
  await ctr("images", "import", archive);
}
