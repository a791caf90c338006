#!/usr/bin/env bash
# Pushes and signs the folder of a release, and makes a GitHub release of it. It runs in the release workflow,
# whose identity does the signing. It needs VERSION, REPOSITORY, REGISTRY, and GH_TOKEN with GITHUB_ACTOR.
set -euo pipefail

cd "$(dirname "$0")/../.."
PATH=$(cluster/sandbox/install.sh publish-tools):$PATH
cd _output/release
images=$(mktemp -d)
trap 'rm -rf "$images"' EXIT

sha256sum --check --quiet checksums.txt
tar --extract --file images.tar.gz --directory "$images"
crane auth login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
"$images/push.sh"
xargs cosign sign --yes --recursive <images.txt
cosign sign-blob --yes --bundle checksums.txt.sigstore.json checksums.txt

options=(--repo "$REPOSITORY" --verify-tag --notes "Read https://github.com/$REPOSITORY/blob/$VERSION/CHANGELOG.md before you upgrade.")
[[ $VERSION != *-* ]] || options+=(--prerelease)
gh release create "$VERSION" "${options[@]}" -- *
