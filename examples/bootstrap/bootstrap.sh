#!/bin/sh
# Creates the first administrator and pushes a template. A step that is already done is skipped.
# shellcheck disable=SC2154 # The variables come from the Job's Secrets.
set -eu
here=$(dirname "$0")

if ! coder users show "$ADMIN_username" >/dev/null 2>&1; then
	coder users create --username "$ADMIN_username" --email "$ADMIN_email" --password "$ADMIN_password" >/dev/null 2>&1 ||
		{ echo "cannot create user $ADMIN_username; check that Coder runs, and that the password is strong enough" >&2 && exit 1; }
fi
if ! coder users show "$ADMIN_username" | grep -q '^Roles:.*Owner'; then
	coder users edit-roles "$ADMIN_username" --roles owner --yes
fi

# The template version is named after a hash of main.tf, so the same content is pushed only once.
version=$(sha256sum <"$here/main.tf" | cut -c1-12)
if ! coder templates versions list starter 2>/dev/null | grep -q "$version"; then
	# A mounted ConfigMap's files are symbolic links, which the CLI would not upload. So push a copy.
	template=$(mktemp -d)
	cp "$here/main.tf" "$template"
	coder templates push starter --directory "$template" --name "$version" --ignore-lockfile --yes
fi
