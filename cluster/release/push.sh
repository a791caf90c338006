#!/bin/sh
# Pushes the images beside this script to the registry that the release was built for. It needs crane,
# which logs in with Docker's configuration.
set -eu

cd "$(dirname "$0")"
# Each line is REGISTRY/NAME:VERSION@DIGEST.
while read -r image; do
	tag=${image%@*}
	name=${tag##*/}
	crane push "${name%:*}" "$tag"
done <images.txt
