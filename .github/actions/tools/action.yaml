name: Tools
description: Installs Go and micromamba. The Makefile installs the rest.
runs:
  using: composite
  steps:
  - uses: actions/setup-go@924ae3a1cded613372ab5595356fb5720e22ba16 # v6.5.0
    with:
      go-version-file: go.mod
      # A release must not be built from a cache that another run has written.
      cache: false
  - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
    with:
      init-shell: none
