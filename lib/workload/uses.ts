/** How each container of a pod gets the data of each ConfigMap and Secret, and so whether a change can reach it. */

import { listAt, textAt } from "../base/json.ts";
import type { SourceKind } from "../source/source.ts";
import { cleanPath, keysMounted, sourcesOfVariables, sourcesOfVolume } from "./references.ts";

export interface ContainerUse {
  readonly kind: SourceKind;
  readonly name: string;
  /** Undefined if the container gets every key. */
  readonly keys: readonly string[] | undefined;
  readonly container: string;
  /** The kubelet refreshes only a "volume". A container gets the others once, when it starts. */
  readonly via: "volume" | "variable" | "subPath" | "init container";
}

export function* containerUses(podSpec: unknown): Generator<ContainerUse> {
  const volumes = new Map(
    listAt(podSpec, "volumes").map((volume) => [textAt(volume, "name"), sourcesOfVolume(volume)]),
  );
  for (const field of ["containers", "initContainers"]) {
    for (const spec of listAt(podSpec, field)) {
      const container = textAt(spec, "name") ?? "";
      const ends = field === "initContainers" && textAt(spec, "restartPolicy") !== "Always";
      for (const { kind, name, keys } of sourcesOfVariables(spec)) {
        yield { kind, name, keys, container, via: "variable" };
      }
      for (const mount of listAt(spec, "volumeMounts")) {
        const path = cleanPath(textAt(mount, "subPath"));
        const via = path || textAt(mount, "subPathExpr") ? "subPath" : ends ? "init container" : "volume";
        const subPaths = path === "" || path.startsWith("..") ? undefined : [path];
        for (const { kind, name, ref } of volumes.get(textAt(mount, "name")) ?? []) {
          yield { kind, name, keys: keysMounted(listAt(ref, "items"), subPaths), container, via };
        }
      }
    }
  }
}
