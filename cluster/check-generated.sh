#!/usr/bin/env bash
# Fails if `make generate` changes a file. It compares contents rather than asking git for a clean
# tree, so that it also works with uncommitted changes.
set -euo pipefail

cd "$(dirname "$0")/.."

checksums() {
	git ls-files -z --cached --others --exclude-standard | sort -zu | while IFS= read -r -d '' file; do
		[ ! -f "$file" ] || sha256sum "$file"
	done
}

before=$(checksums)
make --no-print-directory generate
if ! changes=$(diff <(echo "$before") <(checksums)); then
	echo "These files were out of date, and have now been generated again. Commit them." >&2
	awk '/^[<>]/ {print "  " $3}' <<<"$changes" | sort -u >&2
	exit 1
fi
