ARG DENO_IMAGE=docker.io/denoland/deno:2.9.6
# reroll needs glibc and libgcc, and nothing else.
ARG BASE_IMAGE=gcr.io/distroless/cc-debian13:nonroot

# Deno builds for any target, so the stages that run it use the builder's own platform and nothing is emulated.
FROM --platform=$BUILDPLATFORM $DENO_IMAGE AS source
WORKDIR /src
COPY deno.json deno.lock main.ts ./
COPY lib lib
COPY tools tools

FROM source AS build-executable
# A scanner cannot see into the executable, so the SBOM also covers this stage, which has the npm packages.
ARG BUILDKIT_SBOM_SCAN_STAGE=true
ARG TARGETARCH
RUN deno install --frozen --entrypoint main.ts && deno task compile --target="linux/$TARGETARCH" reroll

FROM source AS build-bundle
RUN deno install --frozen --entrypoint main.ts && deno task build
# The bundle holds its packages, so its configuration has the permissions alone.
RUN deno eval 'import config from "./deno.json" with { type: "json" }; \
  console.log(JSON.stringify({ permissions: config.permissions, lock: false }))' >dist/deno.json

# Deno for the image's platform.
FROM $DENO_IMAGE AS runtime

FROM $BASE_IMAGE AS base
LABEL org.opencontainers.image.title="reroll" org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /LICENSE
# The base image starts in a home folder that uid 65534 may not enter.
WORKDIR /
USER 65534:65534
EXPOSE 9090

# Deno and the bundle, with the flags of `deno task start`. Building it needs no download of a runtime.
FROM base AS bundle
COPY --from=runtime /usr/bin/deno /usr/bin/deno
COPY --from=build-bundle /src/dist/reroll.js /src/dist/deno.json /app/
ENV DENO_NO_UPDATE_CHECK=1
ENTRYPOINT ["/usr/bin/deno", "run", "--config=/app/deno.json", \
  "--quiet", "--no-prompt", "--permission-set=pod", \
  "--v8-flags=--expose-gc,--initial-old-space-size=96,--heap-growing-percent=50,--max-semi-space-size=1,--memory-saver-mode,--no-concurrent-recompilation,--single-threaded-gc", \
  "/app/reroll.js"]

# The last stage is the default target.
FROM base AS compiled
COPY --from=build-executable /src/dist/reroll /reroll
ENTRYPOINT ["/reroll"]
