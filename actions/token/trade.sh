#!/usr/bin/env bash
# Trades a GitHub Actions job's identity token for a Coder token. It needs curl and jq.
set -euo pipefail

fail() {
	# The runner takes a line that starts with :: for a command, so the message stays on one line.
	echo "::error::${1//[$'\r\n']/ }"
	exit 1
}

# ask prints the last answer, after trying again while a server is busy or down. Only in a file does curl drop the
# earlier answers. Tokens reach curl on its standard input, since other processes can read its arguments.
last_answer=$(mktemp)
trap 'rm -f "$last_answer"' EXIT
ask() { curl --silent --show-error --retry 5 --retry-all-errors --max-time 40 --output "$last_answer" "$@" && cat "$last_answer"; }

# field prints one field of an answer, or nothing.
field() { jq --raw-output --arg name "$2" '.[$name] // empty' <<<"$1" 2>/dev/null || true; }

audience=${AUDIENCE:-}
audience=${audience//[[:space:]]/}
[[ $audience =~ ^(https?://.+)/[^/]+/[^/]+$ ]] || fail "audience must be the status.audience of a TokenExchange, such as https://exchange.example.org/team/ci"
service=${BASH_REMATCH[1]}
[ -n "${ACTIONS_ID_TOKEN_REQUEST_URL:-}" ] || fail "the job has no identity; give it the permission id-token: write"

# trade offers the service a new identity token, and sets answer and why.
trade() {
	answer=$(ask --get --header @- --data-urlencode "audience=$audience" "$ACTIONS_ID_TOKEN_REQUEST_URL" <<<"Authorization: Bearer $ACTIONS_ID_TOKEN_REQUEST_TOKEN") ||
		fail "cannot ask GitHub for the job's identity token"
	identity=$(field "$answer" value)
	[ -n "$identity" ] || fail "GitHub gave the job no identity token"
	echo "::add-mask::$identity"

	answer=$(ask "$service/token" --data-urlencode "audience=$audience" --data-urlencode subject_token@- \
		--data grant_type=urn:ietf:params:oauth:grant-type:token-exchange --data subject_token_type=urn:ietf:params:oauth:token-type:jwt <<<"$identity") ||
		fail "cannot reach the exchange service at $service"
	why=$(field "$answer" error_description)
}

trade
# A new identity token helps if the last answer was lost, or if Coder's database has just been restored or
# moved. Any other refusal is repeated, and fails the job.
if [ "$(field "$answer" error)" = invalid_request ]; then
	echo "::warning::trying once more with a new identity token: ${why//[$'\r\n']/ }"
	trade
fi
token=$(field "$answer" access_token)
[[ $token =~ ^[0-9A-Za-z]+-[0-9A-Za-z]+$ ]] || fail "no Coder token: ${why:-the answer of $service is not that of the exchange service}"
echo "::add-mask::$token"

url=${GIVEN_CODER_URL:-$(field "$answer" coder_url)}
url=${url//[[:space:]]/}
[ -n "$url" ] || fail "the TokenExchange's config has no url; set that, or give this action coder-url"
printf 'CODER_URL=%s\nCODER_SESSION_TOKEN=%s\n' "$url" "$token" >>"$GITHUB_ENV"
echo "Got a token for $url, which lives for $(field "$answer" expires_in) seconds."
