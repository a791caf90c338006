#!/usr/bin/env bash
# After apply: Coder accepts the published token.
. "$(dirname "$0")/lib.sh"

await read_token || fail "it is not ready with a published token"
expect 200 "$token"
remember_token
pass "Coder accepts token $id"
