name: Release

on:
  push:
    tags: ['v*']

permissions: {}

jobs:
  check:
    uses: ./.github/workflows/ci.yaml
    permissions:
      contents: read

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # The release.
      packages: write # The images.
      id-token: write # The signatures.
    env:
      VERSION: ${{ github.ref_name }}
      REPOSITORY: ${{ github.repository }}
    steps:
    - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      with:
        persist-credentials: false
    - uses: ./.github/actions/tools
    - name: Choose the registry of the repository's owner
      run: echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
    - run: make release
    - run: cluster/release/publish.sh
      env:
        GH_TOKEN: ${{ github.token }}
