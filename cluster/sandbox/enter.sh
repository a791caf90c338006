#!/usr/bin/env bash
# Runs a command, or a shell, in a sandbox that is already up: the one of $SANDBOX_DIR, or else
# the newest of this checkout.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd)

is_up() { [ -f "$1/env" ] && grep -qsxzF "SANDBOX_DIR=$1" "/proc/$(cat "$1/pid")/environ"; }

dir=
if [ -n "${SANDBOX_DIR:-}" ]; then
	dir=$(realpath -m "$SANDBOX_DIR")
else
	for candidate in "$checkout"/_output/sandbox/run.*; do
		if is_up "$candidate" && [ "$candidate/pid" -nt "$dir/pid" ]; then dir=$candidate; fi
	done
fi
if ! is_up "$dir"; then
	echo "cannot find a sandbox that is ready. Start one with 'make sandbox'." >&2
	exit 1
fi

[ $# -gt 0 ] || set -- bash --rcfile "$checkout/cluster/sandbox/shellrc" -i
namespaces=(--mount --net --pid --ipc)
[ "$(id -u)" = 0 ] || namespaces+=(--user --preserve-credentials)
# shellcheck source=/dev/null
. "$dir/env"
exec nsenter --target "$(cat "$dir/pid")" "${namespaces[@]}" env --chdir "$PWD" "$@"
