# shellcheck shell=bash
# What the hooks share. uptest gives a hook no arguments, so they read:
#   HOOK_NAMESPACE, HOOK_RESOURCE  the OperatorToken or ControlPlane, as kind/name
#   HOOK_STATE                     a private folder that lasts for one example
#   UPTEST_CODER_URL               the Coder that runs on the example's database
set -euo pipefail
: "${HOOK_NAMESPACE:?}" "${HOOK_RESOURCE:?}" "${HOOK_STATE:?}" "${UPTEST_CODER_URL:?}"
hook=$(basename "$0" .sh)

k() { kubectl --namespace "$HOOK_NAMESPACE" "$@"; }
field() { k get "$HOOK_RESOURCE" --output "jsonpath=$1"; }

fail() {
	echo "$hook: $HOOK_RESOURCE: $*" >&2
	exit 1
}

# pass writes a file for uptest.sh to find, because uptest ignores whether a delete hook fails.
pass() { echo "$hook: $HOOK_RESOURCE: $*" | tee "$HOOK_STATE/$hook.passed"; }

# await COMMAND… repeats a command until it succeeds, or fails after HOOK_TIMEOUT seconds.
await() {
	local end=$((SECONDS + ${HOOK_TIMEOUT:-90}))
	until "$@"; do
		((SECONDS < end)) || return 1
		sleep 0.5
	done
}

case $HOOK_RESOURCE in
controlplane*) report='{.status.operatorTokenID} {.status.operatorTokenSecretRef.name}' ;;
*) report='{.status.atProvider.id} {.spec.writeConnectionSecretToRef.name}' ;;
esac

# read_token sets id and token, and fails unless the resource is ready and reports the published token.
read_token() {
	local ready secret
	read -r ready id secret <<<"$(field "{.status.conditions[?(@.type=='Ready')].status} $report")"
	[ "$ready" = True ] && [ -n "$secret" ] || return 1
	token=$(k get secret "$secret" --output 'go-template={{.data.token | base64decode}}') || return 1
	[ "${token%%-*}" = "$id" ]
}

# remember_token adds the token to those that must be refused in the end.
remember_token() { echo "$token" >>"$HOOK_STATE/tokens"; }
last_token() { tail -n 1 "$HOOK_STATE/tokens"; }

# ask TOKEN prints the status of Coder's answer about the token's user, and keeps the answer.
# The token goes by standard input, where a list of processes does not show it.
ask() {
	curl --silent --show-error --max-time 20 --header @- --output "$HOOK_STATE/user.json" --write-out '%{http_code}' \
		"$UPTEST_CODER_URL/api/v2/users/me" <<<"Coder-Session-Token: $1"
}

# expect STATUS TOKEN
expect() {
	local status
	status=$(ask "$2") || fail "cannot reach Coder"
	[ "$status" = "$1" ] || fail "Coder answers $status to token ${2%%-*}, and should answer $1"
}
