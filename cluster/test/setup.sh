#!/usr/bin/env bash
# Gives the examples what they assume: a namespace, and in it the Secret coder-db-url.
set -euo pipefail
: "${HOOK_NAMESPACE:?}" "${UPTEST_DATABASE_URL:?}"

kubectl wait --for condition=Healthy --timeout 5m configuration.pkg.crossplane.io/configuration-coder
[ -n "$(kubectl get namespace "$HOOK_NAMESPACE" --ignore-not-found --output name)" ] || kubectl create namespace "$HOOK_NAMESPACE"
printf %s "$UPTEST_DATABASE_URL" |
	kubectl --namespace "$HOOK_NAMESPACE" create secret generic coder-db-url --from-file url=/dev/stdin --dry-run=client --output yaml |
	kubectl apply --server-side --filename -
