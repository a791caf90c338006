#!/usr/bin/env bash
# Gets a token for Coder A, moves the ControlPlane to Coder B, and shows that Coder A then refuses
# the old token. A job then trades its identity for a token. It runs in the sandbox: `make demo`.
set -euo pipefail
cd "$(dirname "$0")/../.."

bold='' normal=''
if [ -t 1 ] && [ -z "${NO_COLOR:-}" ]; then
	bold=$'\033[1m' normal=$'\033[0m'
fi

say() { printf '\n%s%s%s\n' "$bold" "$*" "$normal"; }
k() { kubectl --namespace coder "$@"; }
published_token() { k get secret coder-operator-token -o 'go-template={{.data.token | base64decode}}'; }

# The coder CLI writes this table without colours when it goes into a pipe. awk ends its last line.
whoami() { CODER_URL=$1 CODER_SESSION_TOKEN=$2 coder whoami --output table 2>&1 | awk '{ print }'; }

point_at() {
	k create secret generic coder-db-url --from-literal="url=$1" --dry-run=client -o yaml | k apply --server-side -f - >/dev/null
}

await_ready_on() {
	local id
	id=$(psql "$1" -Atc "SELECT value FROM site_configs WHERE key = 'deployment_id'")
	k wait controlplane/coder --timeout=2m --for="jsonpath={.status.deploymentID}=$id" >/dev/null
	k wait controlplane/coder --timeout=2m --for='jsonpath={.status.operatorAccessReady}=true' >/dev/null
	k get controlplanes
}

say "1. Put the URL of Coder A's database in a Secret, and apply examples/controlplane.yaml."
kubectl create namespace coder
point_at "$PG_A_URL"
k apply -f examples/controlplane.yaml
await_ready_on "$PG_A_URL"
old=$(published_token)

say "2. The provider has written a token to a Secret. It works, although nobody has ever logged in to Coder A."
whoami "$CODER_A_URL" "$old"

say "3. Change the database URL to that of Coder B, a separate Coder deployment."
point_at "$PG_B_URL"
await_ready_on "$PG_B_URL"

say "4. The same Secret now has a new token, which works on Coder B."
whoami "$CODER_B_URL" "$(published_token)"

say "5. The old token still works on Coder A for a day, so that programs have time to read the new token."
whoami "$CODER_A_URL" "$old"

say "6. Shorten that day to 2 seconds, and wait for the provider to revoke the old token."
retiring=$(k get operatortokens -o "jsonpath={.items[?(@.status.atProvider.id=='${old%%-*}')].metadata.name}")
k patch controlplane coder --type=merge -p '{"spec": {"operatorAccess": {"token": {"overlap": "2s"}}}}'
k wait "operatortoken/$retiring" --timeout=2m --for=delete >/dev/null
k get operatortokens

say "7. Try the old token on Coder A again."
status=$(curl --silent --output /dev/null --write-out '%{http_code}' --header "Coder-Session-Token: $old" "$CODER_A_URL/api/v2/users/me")
if whoami "$CODER_A_URL" "$old" >/dev/null || [ "$status" != 401 ]; then
	echo "The demo failed: Coder A did not refuse the old token. Its API answered with HTTP status $status." >&2
	exit 1
fi
echo "Coder A refuses the old token with HTTP status $status, as it should."

say "8. A job needs no stored token. Let the service account ci trade its identity for ten minutes of Coder B."
k create serviceaccount ci >/dev/null
k apply -f - <<'POLICY'
apiVersion: coder.m.crossplane.io/v1alpha1
kind: TokenExchange
metadata:
  name: ci
spec:
  providerConfigRef: {kind: ProviderConfig, name: coder}
  user: {name: demo-job, roles: [template-admin]}
  trust:
    oidc: {issuer: "https://kubernetes.default.svc", subject: "system:serviceaccount:coder:ci"}
POLICY
k wait tokenexchange/ci --timeout=2m --for=condition=Ready >/dev/null
audience=$(k get tokenexchange ci -o 'jsonpath={.status.audience}')
answer=$(k create token ci --audience "$audience" | curl --silent --show-error --fail "$EXCHANGE_URL/token" \
	--data grant_type=urn:ietf:params:oauth:grant-type:token-exchange --data subject_token_type=urn:ietf:params:oauth:token-type:jwt \
	--data-urlencode "audience=$audience" --data-urlencode subject_token@-)
[[ $answer =~ \"access_token\":\"([^\"]+) ]]
whoami "$CODER_B_URL" "${BASH_REMATCH[1]}"

say "The demo worked: the provider issued a token, replaced it when the database changed, revoked the old token, and gave a job one of its own."
