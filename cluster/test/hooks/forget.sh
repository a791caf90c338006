#!/usr/bin/env bash
# During import, while the resource is paused: empties its status, so that the token's ID has to be found again.
. "$(dirname "$0")/lib.sh"

# The whole status, where uptest's own script would leave the ID in it.
left=$(k patch "$HOOK_RESOURCE" --subresource status --type merge --patch '{"status":null}' --output "jsonpath=${report%% *}")
[ -z "$left" ] || fail "its status still has token $left"
pass "its status is empty"
