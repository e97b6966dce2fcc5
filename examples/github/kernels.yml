# Fails a pull request that breaks or slows a kernel. Copy this file to .github/workflows/, and set
# the repository variable GRAPHRUN_GIT to graphrun's git address.
name: kernels
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  kernels:
    runs-on: ubuntu-latest # A self-hosted runner with a GPU works too, and needs no PoCL.
    env:
      GRAPHRUN_GIT: ${{ vars.GRAPHRUN_GIT }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2 # A pull request is checked out as a merge, whose first parent is the base.

      - name: Install graphrun and an OpenCL driver
        run: |
          sudo apt-get update && sudo apt-get install -y pocl-opencl-icd python3-numpy
          cargo install --locked --git "$GRAPHRUN_GIT" graphrun

      - uses: actions/cache/restore@v5
        with:
          path: ~/.cache/graphrun
          key: graphrun-${{ github.sha }}
          restore-keys: graphrun-

      - name: Make
        run: graphrun make --keep-going --junit junit.xml

      - name: Compare
        if: github.event_name == 'pull_request'
        run: graphrun compare --against HEAD^1 --markdown >> "$GITHUB_STEP_SUMMARY"

      - name: Report and bundle
        if: ${{ !cancelled() }}
        run: graphrun report && graphrun bundle

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: kernels
          path: |
            results/report.html
            graphrun-bundle.tar.gz
            junit.xml

      # Only main saves the store. Its history then has one line of runs.
      - uses: actions/cache/save@v5
        if: github.event_name == 'push'
        with:
          path: ~/.cache/graphrun
          key: graphrun-${{ github.sha }}
