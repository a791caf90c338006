#!/usr/bin/env bash
# Mints a token for Coder A, moves the ControlPlane to Coder B, and shows A refusing the old token.
# It runs in the sandbox: `make demo`.
set -euo pipefail
cd "$(dirname "$0")/../.."

say() { printf '\n\033[1m%s\033[0m\n' "$*"; }
k() { kubectl --namespace coder "$@"; }
published() { k get secret coder-operator-token -o "go-template={{.data.$1 | base64decode}}"; }
whoami() { CODER_URL=$1 CODER_SESSION_TOKEN=$2 coder whoami; }

point_at() {
	k create secret generic coder-db-url --from-literal="url=$1" --dry-run=client -o yaml | k apply --server-side -f -
}

await_ready_on() {
	local id
	id=$(psql "$1" -Atc "SELECT value FROM site_configs WHERE key = 'deployment_id'")
	k wait controlplane/coder --timeout=2m --for="jsonpath={.status.deploymentID}=$id" >/dev/null
	k wait controlplane/coder --timeout=2m --for='jsonpath={.status.operatorAccessReady}=true' >/dev/null
	k get controlplanes
}

say "1. Apply the example ControlPlane, with a Secret that leads to the database of Coder A."
kubectl create namespace coder
point_at "$PG_A_URL"
k apply -f examples/controlplane.yaml
await_ready_on "$PG_A_URL"
old=$(published token)

say "2. Ask Coder A whose token that is. Nobody has ever logged in to it."
whoami "$CODER_A_URL" "$old"

say "3. Point the Secret at the database of Coder B."
point_at "$PG_B_URL"
await_ready_on "$PG_B_URL"

say "4. The new token works on B."
whoami "$CODER_B_URL" "$(published token)"

say "5. The old token still works on A, for readers that have not caught up."
whoami "$CODER_A_URL" "$old"

say "6. Cut that overlap from a day to 2 seconds, and wait for the old OperatorToken to be collected."
retiring=$(k get operatortokens -o "jsonpath={.items[?(@.status.atProvider.id=='${old%%-*}')].metadata.name}")
k patch controlplane coder --type=merge -p '{"spec": {"operatorAccess": {"token": {"overlap": "2s"}}}}'
k wait "operatortoken/$retiring" --timeout=2m --for=delete
k get operatortokens

say "7. A refuses the old token."
status=$(curl --silent --output /dev/null --write-out '%{http_code}' --header "Coder-Session-Token: $old" "$CODER_A_URL/api/v2/users/me")
echo "GET /api/v2/users/me: $status"
if whoami "$CODER_A_URL" "$old" || [ "$status" != 401 ]; then
	echo "demo: Coder A did not refuse the old token" >&2
	exit 1
fi
