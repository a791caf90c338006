#!/usr/bin/env bash
# Applies the example's update-parameter, which names another user, and asks Coder whether that took effect.
. "$(dirname "$0")/lib.sh"

change=$(field '{.metadata.annotations.uptest\.upbound\.io/update-parameter}')
[[ $change =~ \"name\":\ *\"([^\"]+)\" ]] || fail "its update-parameter names no user"
user=${BASH_REMATCH[1]}
old=$(last_token)

case $HOOK_RESOURCE in
controlplane*) patch="{\"spec\":{\"operatorAccess\":{\"token\":$change}}}" ;;
*) patch="{\"spec\":{\"forProvider\":$change}}" ;;
esac
k patch "$HOOK_RESOURCE" --type merge --patch "$patch"

replaced() { read_token && [ "$token" != "$old" ]; }
await replaced || fail "token ${old%%-*} was not replaced"
remember_token
expect 200 "$token"
grep -qE "\"username\": *\"$user\"" "$HOOK_STATE/user.json" || fail "token $id is not one of user $user"
expect 200 "$old"
pass "Coder knows token $id as user $user, and still accepts ${old%%-*}"
