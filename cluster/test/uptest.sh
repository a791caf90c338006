#!/usr/bin/env bash
# Runs uptest, from PATH, on the OperatorToken and ControlPlane examples. See docs/uptest.md.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! command -v uptest >/dev/null; then
	echo "cannot find uptest on PATH: see docs/uptest.md" >&2
	exit 1
fi
if [ -n "${SANDBOX_REGISTRY:-}" ]; then
	export UPTEST_DATABASE_URL=$PG_A_URL UPTEST_CODER_URL=$CODER_A_URL
fi
: "${UPTEST_DATABASE_URL:?set it to the URL of the database of Coder, as the provider reaches it}"
: "${UPTEST_CODER_URL:?set it to the URL of that Coder, as this machine reaches it}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A namespace of its own, since the examples have the names that a real installation would.
export HOOK_NAMESPACE=uptest-coder-$RANDOM
export HOOKS=$PWD/cluster/test/hooks KUBECTL=$PWD/cluster/test/bin/uptest-kubectl
REAL_CURL=$(command -v curl)
export REAL_CURL PATH=$PWD/cluster/test/bin:$PATH

# run EXAMPLE KIND/NAME
run() {
	export HOOK_RESOURCE=$2 HOOK_STATE=$work/$1
	mkdir "$HOOK_STATE"
	sed -e "s|namespace: coder$|namespace: $HOOK_NAMESPACE|" -e "s|\.\./cluster/test/hooks|../hooks|" "examples/$1.yaml" >"$HOOK_STATE/example.yaml"
	# uptest takes a manifest's path from the working directory, and a hook's from the manifest.
	(cd "$work" && uptest e2e "$1/example.yaml" --setup-script "$HOOKS/../setup.sh" --test-directory "$work/$1-steps" \
		--use-library-mode --skip-webhook-check --only-clean-uptest-resources --default-timeout 300s)
	for hook in applied update forget imported deleted; do
		if ! cat "$HOOK_STATE/$hook.passed" >>"$work/summary"; then
			echo "the hook $hook did not pass for $2: see the namespace $HOOK_NAMESPACE" >&2
			exit 1
		fi
	done
}

ln -s "$HOOKS" "$work/hooks"
run operatortoken operatortoken.coder.m.crossplane.io/ci
run controlplane controlplane.coder.crossplane.io/coder
sort -u "$work"/*/namespaces | grep '^chainsaw-' | xargs kubectl delete namespace --timeout 2m "$HOOK_NAMESPACE"
cat "$work/summary"
