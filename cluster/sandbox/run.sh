#!/usr/bin/env bash
# Runs a command in a new sandbox, after `make sandbox-build`. Without arguments it runs $RUN, which
# is an executable or a line of shell, and without that a shell.
set -euo pipefail

cd "$(dirname "$0")/../.."
tools=$(cluster/sandbox/install.sh sandbox)
# The toolchain that go has picked comes first, as it cannot pick one again without a network.
PATH=$PWD/cluster/sandbox/bin:$PWD/_output/sandbox/plugin:$tools:$(go env GOROOT)/bin:$PATH
SANDBOX_DIR=$(realpath -m "${SANDBOX_DIR:-$(mktemp -u _output/sandbox/run.XXXXXX)}")
export PATH SANDBOX_DIR SANDBOX_CHECKOUT=$PWD

if [ $# -gt 0 ]; then
	:
elif [ -z "${RUN:-}" ]; then
	set -- bash --rcfile cluster/sandbox/shellrc -i
elif [ -f "$RUN" ]; then
	set -- "$(realpath -s "$RUN")"
else
	set -- bash -c "$RUN"
fi
# A make inside the sandbox must not inherit this one's variables.
unset RUN MAKEFLAGS MAKELEVEL MFLAGS
exec _output/tools/sandbox "$@"
