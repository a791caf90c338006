name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
    - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      with:
        # The upgrade test builds earlier releases from the history.
        fetch-depth: 0
        persist-credentials: false
    - uses: ./.github/actions/tools
    - name: Let the sandbox create namespaces
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - run: .ci/run
    - run: make check-release

  vulnerabilities:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
    - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      with:
        persist-credentials: false
    - uses: ./.github/actions/tools
    - run: make vulnerabilities
