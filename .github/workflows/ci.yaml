name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # The upgrade test builds the first release from the history.
          fetch-depth: 0
      - uses: ./.github/actions/setup
      - name: Run every check, with the tests on a real node
        run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: docker/setup-buildx-action@37fe631027851001ddb9b187196cc803df7f5f0e # v4.3.0
      - name: Compile both executables
        run: deno task compile && dist/reroll --version && dist/kubectl-reroll --help
      - name: Build both targets of the image for both platforms
        run: |
          docker buildx build --file=Containerfile --platform=linux/amd64,linux/arm64 .
          docker buildx build --file=Containerfile --platform=linux/amd64,linux/arm64 --target=bundle .
      - name: Start the target bundle on its real base image
        run: |
          docker buildx build --file=Containerfile --target=bundle --load --tag=reroll-bundle .
          docker run --read-only --cap-drop=ALL --network=none reroll-bundle --version
      - name: Start the image as a pod would
        run: |
          docker buildx build --file=Containerfile --load --tag=reroll .
          docker run --name=reroll --read-only --user=65534 --cap-drop=ALL --network=none reroll --version
          docker cp reroll:/reroll "$RUNNER_TEMP/reroll"
      - name: Run the tests against the image's executable
        run: deno task test tests/e2e tests/shipping
        env:
          REROLL_BIN: ${{ runner.temp }}/reroll
