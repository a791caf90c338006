#!/usr/bin/env bash
# Builds the release of the last commit in two clones, and fails unless both give the same files.
# It leaves that release in the folder that it is given.
set -euo pipefail

cd "$(dirname "$0")/../.."
keep=${1:?usage: check.sh FOLDER}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# build FOLDER UMASK ZONE. test/install expects this version.
build() (
	umask "$2"
	git clone --quiet "file://$PWD" "$work/$1"
	TZ=$3 env -u MAKEFLAGS -u MAKELEVEL make --directory "$work/$1" release VERSION=v0.1.0
)
build first 022 UTC
build elsewhere/second 077 Asia/Tokyo
diff "$work"/{first,elsewhere/second}/_output/release/checksums.txt

rm -rf "$keep"
cp -R "$work/first/_output/release" "$keep"
echo "Two builds gave the same $(wc -l <"$keep/checksums.txt") files."
