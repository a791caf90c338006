#!/usr/bin/env bash
# After delete: Coder refuses every token that the resource published.
. "$(dirname "$0")/lib.sh"

[ -s "$HOOK_STATE/tokens" ] || fail "no token was seen"
k wait "$HOOK_RESOURCE" --for delete --timeout "${HOOK_TIMEOUT:-90}s" || fail "it is still there"

# A ControlPlane is gone before its OperatorTokens have revoked.
refused() { [ "$(ask "$1")" = 401 ]; }
while read -r token; do
	await refused "$token" || expect 401 "$token"
done <"$HOOK_STATE/tokens"
pass "Coder refuses token $(cut -d - -f 1 "$HOOK_STATE/tokens" | paste -s -d ,)"
