#!/usr/bin/env bash
# After import: the resource has the token that it had before, and Coder accepts it.
. "$(dirname "$0")/lib.sh"

before=$(last_token)
await read_token || fail "it is not ready with a published token"
[ "$token" = "$before" ] || fail "it had token ${before%%-*}, and now has $id"
expect 200 "$token"
pass "it still has token $id"
