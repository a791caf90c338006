#!/usr/bin/env bash
# Completes the folder of a release, after `make release` has built the programs and packaged them in $OUTPUT.
# It needs VERSION, REPOSITORY and OUTPUT. docs/releasing.md describes the folder.
set -euo pipefail
shopt -s inherit_errexit

cd "$(dirname "$0")/../.."
PATH=$(cluster/sandbox/install.sh release-tools):$PATH
output=$(realpath "${OUTPUT:?}")
release=$output/release
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The order of files must not depend on the language.
export LC_ALL=C
COMMIT_TIMESTAMP=$(git log -1 --format=%ct)
COMMIT_DATE=$(date --utc --date "@$COMMIT_TIMESTAMP" +%FT%TZ)
export COMMIT_TIMESTAMP COMMIT_DATE

# pack NAME makes an archive of the folder $work/NAME, with nothing of the machine or of the hour in it.
pack() {
	tar --create --directory "$work/$1" --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
		--mtime="$COMMIT_DATE" . | gzip --no-name --fast >"$release/$1.tar.gz"
}

# describe PROGRAM NAME writes the SBOM of a program. Its serial number, its time and the program's folder would differ between two builds.
describe() (
	cd "$(dirname "$1")"
	SYFT_CHECK_FOR_APP_UPDATE=false syft scan --quiet --source-name "$2" --source-version "$VERSION" --override-default-catalogers go-module-binary-cataloger \
		--select-catalogers=-file --output cyclonedx-json "file:$(basename "$1")" | jq 'del(.serialNumber, .metadata.timestamp)' >"$release/$2.cdx.json"
)

rm -rf "$release"
mkdir -p "$release" "$work"/{images,manifests/_output,manifests/cluster}

cp -R "$output"/images/. cluster/release/push.sh "$work/images"
cp "$output/images/images.txt" "$release"
pack images

# These are the paths that the manual's commands have.
cp -R "$output"/{install,upgrade,exchange} "$work/manifests/_output"
cp -R cluster/{gitops,monitoring,roles,sql} "$work/manifests/cluster"
pack manifests

# As a snapshot, it takes the version that it is given, and needs neither a tag nor a remote.
TZ=UTC goreleaser release --config cluster/release/goreleaser.yaml --snapshot --clean --parallelism 1
cp _output/goreleaser/*.{tar.gz,zip} "$release"
cp _output/goreleaser/krew/coder-token.yaml "$release"

for program in "$output"/bin/{amd64,arm64}/{provider,function,exchange}; do
	describe "$program" "$(basename "$program")-coder_linux_$(basename "$(dirname "$program")")"
done
jq --raw-output '.[] | select(.type == "Binary") | "\(.path) \(.goos)_\(.goarch)"' _output/goreleaser/artifacts.json | while read -r program platform; do
	describe "$program" "kubectl-coder_token_$platform"
done

(cd "$release" && sha256sum -- * >"$work/checksums.txt")
cp "$work/checksums.txt" "$release"
echo "Wrote $release"
