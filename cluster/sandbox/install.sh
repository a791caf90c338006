#!/usr/bin/env bash
# Installs pinned tools into a cache outside the checkout, and prints the folders to put on PATH.
#
#   install.sh sandbox | lint | apidiff | release-tools | publish-tools
#
# `install.sh release` builds the last release, and prints the folder with its source and binaries.
# `install.sh first-release` does the same for the first release.
# SANDBOX_CODER names a coder binary for the sandbox, which is then not built.
# SANDBOX_TOOLS=demo leaves out what only tests use.
set -euo pipefail
shopt -s inherit_errexit

here=$(cd "$(dirname "$0")" && pwd)
# PostgreSQL does not run as root, and no other user can read root's home.
if [ "$(id -u)" = 0 ]; then caches=/var/cache; else caches=${XDG_CACHE_HOME:-$HOME/.cache}; fi
cache=${SANDBOX_CACHE:-$caches/provider-coder}
folders=()
# Compatibility is checked against this commit.
released_commit=${SANDBOX_COMPARE_WITH:-eadcee5}
# The upgrade test opens what this commit stored: format 1 records, and Secrets that Crossplane composed.
first_released_commit=c989d3f
# Coder of May 2026, and its checksum as in a go.sum. Only its migrations are used.
newer_coder=v2.34.0-rc.0.0.20260505083626-1ba7139f2154
newer_coder_sum=h1:f3/+Fbp1/SPq3g8sI/oTjYEc53Zs54Cbd5byw0TEkEE=

say() { echo "==> $*" >&2; }

is_for_tests() { [ "${SANDBOX_TOOLS:-}" != demo ]; }

need() {
	command -v "$1" >/dev/null && return
	echo "cannot find $1. $2" >&2
	exit 1
}

# cached NAME PINS COMMAND... runs COMMAND to fill $dir, unless it has done so for these pins.
cached() {
	local name=$1 pins=$2
	shift 2
	dir=$cache/$name-$(sha256sum <<<"$pins" | cut -c1-12)
	if [ ! -e "$dir/complete" ]; then
		(
			flock -n 9 || { say "Waiting for another install of $name" && flock 9; }
			[ -e "$dir/complete" ] && exit
			rm -rf "$dir"
			mkdir -p "$dir/bin"
			"$@" >&2
			touch "$dir/complete"
		) 9>"$dir.lock"
	fi
	folders+=("$dir/bin")
}

# from_conda PACKAGES PROGRAMS links only the programs named, so that the rest shadow nothing.
from_conda() {
	need micromamba "It installs $1 from conda-forge. Get it from your package manager (such as 'brew install micromamba'), or see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
	say "Installing $1 into $dir"
	# shellcheck disable=SC2086 # One word for each package.
	micromamba create --quiet --yes --prefix "$dir/env" --override-channels --channel conda-forge $1
	for program in $2; do ln -s "$dir/env/bin/$program" "$dir/bin/"; done
}

conda_tools() { cached "$1" "$2 $3" from_conda "$2" "$3"; }

script_tools() { conda_tools ci-clients "actionlint=1.7.12 jq=1.8.2 shellcheck=0.11.0" "actionlint jq shellcheck"; }

crane_tool() { conda_tools crane crane=0.21.6 crane; }

# from_go NAME MODULE PROGRAM [LDFLAGS [DATA]] builds the tool of tools/NAME, and copies the
# folder DATA of its module to $dir/data.
from_go() {
	cd "$here/tools/$1"
	GOTOOLCHAIN=go$(awk '$1 == "go" {print $2}' go.mod)
	export GOTOOLCHAIN CGO_ENABLED=0 GOWORK=off
	say "Building $1 into $dir. This happens once, and takes some minutes."
	# Nobody debugs these programs, so the compiler need not describe them for a debugger.
	local gcflags=(-gcflags=all=-dwarf=false)
	# Nothing times Coder, so it does without inlining too. The standard library keeps the flags
	# of the other tools, so that it is compiled once.
	[ "$1" != coder ] || gcflags=('-gcflags=all=-dwarf=false -l' -gcflags=std=-dwarf=false)
	# The compiler is faster if it collects its garbage less often.
	GOGC=400 GOMEMLIMIT=2GiB go build -v -trimpath "${gcflags[@]}" -ldflags "-s -w ${4:-}" -o "$dir/bin/$3" tool 2>&1 | while read -r line; do
		case $line in
		"go: downloading "*) fetched=$((${fetched:-0} + 1)) ;;
		*" "*) echo "$line" ;;
		*) built=$((${built:-0} + 1)) ;;
		esac
		if ((SECONDS >= ${next:=$((SECONDS + 15))})); then
			echo "    $1: ${fetched:-0} modules downloaded, ${built:-0} packages compiled"
			next=$((SECONDS + 15))
		fi
	done
	[ -z "${5:-}" ] || cp -R --no-preserve=mode "$(go list -m -f '{{.Dir}}' "$2")/$5" "$dir/data"
}

go_tool() { cached "$1" "$* $(cat "$here/tools/$1/go.mod")" from_go "$@"; }

# rollouts_crd VERSION makes a program that prints the CRD of Argo Rollouts, from its Go module.
rollouts_crd() {
	local module
	say "Fetching the CRD of Argo Rollouts into $dir"
	cd "$dir"
	module=$(GOTOOLCHAIN=auto GOFLAGS='' go mod download -json "github.com/argoproj/argo-rollouts@$1" | awk -F '"' '$2 == "Dir" {print $4}')
	cp --no-preserve=mode "$module/manifests/crds/rollout-crd.yaml" .
	printf '#!/bin/sh\nexec cat "%s"\n' "$dir/rollout-crd.yaml" >bin/argo-rollouts-crd
	chmod +x bin/argo-rollouts-crd
}

# coder_migrations VERSION CHECKSUM copies the migrations of Coder's module to $dir/data.
coder_migrations() {
	local go module=github.com/coder/coder/v2@$1 answer
	go=$(go -C "$here" env GOROOT)/bin/go
	say "Fetching the migrations of Coder $1 into $dir"
	cd "$dir"
	# The module has 200 MB, so it goes to a module cache that is deleted.
	if ! answer=$(GOTOOLCHAIN=local GOWORK=off GOFLAGS=-modcacherw GOMODCACHE=$dir/modules "$go" mod download -json "$module"); then
		echo "cannot download $module: $answer" >&2
		exit 1
	elif [[ $answer != *"\"Sum\": \"$2\""* ]]; then
		echo "cannot use $module: its checksum is not $2: $answer" >&2
		exit 1
	fi
	mkdir data
	cp --no-preserve=mode "modules/$module"/coderd/database/migrations/*.up.sql data/
	rm -rf modules
}

# own_coder prints the full path of SANDBOX_CODER, if that is a Coder with a server.
own_coder() {
	local path version
	if ! path=$(type -P -- "$SANDBOX_CODER") || [ ! -f "$path" ] || [ ! -x "$path" ]; then
		echo "cannot use SANDBOX_CODER=$SANDBOX_CODER: it is not an executable file. Set it to the path of a coder binary, or unset it." >&2
		exit 1
	elif ! version=$("$path" version 2>&1 </dev/null) || [[ $version != *"Coder v"* ]]; then
		echo "cannot use SANDBOX_CODER=$SANDBOX_CODER: it does not answer 'version' as Coder does. Use a coder binary for this machine.${version:+ It said: $version}" >&2
		exit 1
	elif [[ $version == *"Slim build"* ]]; then
		echo "cannot use SANDBOX_CODER=$SANDBOX_CODER: it is a slim build, which has no server. Use the binary from one of Coder's release archives." >&2
		exit 1
	fi
	say "Using $path: ${version%%$'\n'*}"
	realpath "$path"
}

link_coder() { ln -s "$1" "$dir/bin/coder" && ln -s "$2" "$dir/data"; }

# coder_tool BINARY puts that Coder on PATH, or builds one if BINARY is empty. The sandbox looks for the
# migrations beside it. Coder only adds migrations, so the newer ones serve for every earlier version.
coder_tool() {
	local binary=$1 migrations=/dev/null earlier=("${folders[@]}")
	if [ -z "$binary" ]; then
		go_tool coder github.com/coder/coder/v2 coder -checklinkname=0 coderd/database/migrations
		binary=$dir/bin/coder
	fi
	if is_for_tests; then
		cached coder-migrations "$newer_coder $newer_coder_sum" coder_migrations "$newer_coder" "$newer_coder_sum"
		migrations=$dir/data
	fi
	folders=("${earlier[@]}")
	cached coder-links "$binary $migrations" link_coder "$binary" "$migrations"
}

# from_history COMMIT VERSION unpacks a commit of this repository, and builds it with its own Makefile.
from_history() {
	local repository=$here/../..
	if ! git -C "$repository" cat-file -e "$1^{commit}" 2>/dev/null; then
		echo "cannot find the released commit $1. In a shallow clone, run 'git fetch --unshallow'." >&2
		exit 1
	fi
	say "Building the release, commit $1, into $dir"
	mkdir "$dir/source"
	git -C "$repository" archive "$1" | tar -x -C "$dir/source"
	env -u MAKEFLAGS -u MAKELEVEL make -C "$dir/source" binaries packager VERSION="$2" PLATFORMS="$(go env GOHOSTARCH)"
}

# release COMMIT VERSION builds a release once, and makes its source the only folder to print.
release() {
	need git "It is in the package git."
	cached release "$*" from_history "$@"
	folders=("$dir/source")
}

# from_debian PROGRAM PACKAGE... unpacks the first package that exists, with the libraries that
# this machine lacks. Installing it would need root, and would start its service.
from_debian() {
	local program=$1 package library
	local apt=(-o "Dir::State::Lists=$dir/apt/lists" -o "Dir::Cache=$dir/apt" -o "APT::Sandbox::User=$(id -un)")
	shift
	say "Unpacking $program into $dir"
	mkdir -p "$dir/apt/lists/partial"
	cd "$dir/apt"
	apt-get "${apt[@]}" -qq update
	for package; do
		[[ $(apt-cache "${apt[@]}" show "$package" 2>/dev/null) == *Filename:* ]] && break
	done
	apt-get "${apt[@]}" -qq download "$package"
	for library in $(apt-cache "${apt[@]}" depends "$package" | awk '$1 == "Depends:" && $2 ~ /^lib/ && $2 !~ /^libjs/ {print $2}'); do
		[[ $(dpkg-query -W -f '${Status}' "$library" 2>/dev/null) == *" installed"* ]] || apt-get "${apt[@]}" -qq download "$library"
	done
	for package in ./*.deb; do dpkg-deb --extract "$package" "$dir/root"; done
	cd "$dir"
	rm -rf apt
	printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
		"$dir/root/usr/lib/$(uname -m)-linux-gnu" "$(find "$dir/root/usr" -path "*bin/$program")" >"bin/$program"
	chmod +x "bin/$program"
}

# Only some tests need these programs, so the sandbox starts without them.
debian_tool() {
	if command -v "$1" >/dev/null; then
		return
	elif command -v apt-get >/dev/null; then
		cached "$1" "$* $(cat /etc/os-release)" from_debian "$@"
	else
		say "Cannot find $1. Install it with your package manager, or the tests that use it will fail."
	fi
}

if [ "$(uname -s)" != Linux ]; then
	echo "cannot run on $(uname -s): the sandbox is made of Linux namespaces. Use a Linux virtual machine." >&2
	exit 1
fi
need go "Get it from https://go.dev/dl/"
need flock "It is in the package util-linux."
umask 022
mkdir -p "$cache"

case ${1:-} in
lint)
	conda_tools golangci-lint golangci-lint=2.12.2 golangci-lint
	script_tools
	;;
release-tools)
	conda_tools release-tools "goreleaser=2.11.2 syft=1.44.0" "goreleaser syft"
	script_tools
	;;
publish-tools)
	conda_tools cosign cosign=3.0.4 cosign
	crane_tool
	;;
apidiff)
	go_tool apidiff golang.org/x/exp apidiff
	;;
release)
	release "$released_commit" v0.0.0
	;;
first-release)
	release "$first_released_commit" v0.0.0-first
	;;
sandbox)
	# This comes first, so that a mistake shows before anything is built.
	coder=$([ -z "${SANDBOX_CODER:-}" ] || own_coder)
	need setpriv "It is in the package util-linux."
	need unshare "It is in the package util-linux."
	conda_tools kubernetes "etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3" \
		"etcd kube-apiserver kube-controller-manager kube-scheduler kubectl"
	conda_tools postgresql postgresql=17.10 \
		"initdb pg_basebackup pg_ctl pg_dump pg_isready pg_restore postgres psql"
	# Not named crossplane, which is the name of Crossplane's command-line client.
	go_tool crossplane github.com/crossplane/crossplane/v2 crossplane-core \
		"-X github.com/crossplane/crossplane-runtime/v2/pkg/version.version=$(awk '$1 == "github.com/crossplane/crossplane/v2" {print $2}' "$here/tools/crossplane/go.mod")" cluster
	coder_tool "$coder"
	if is_for_tests; then
		conda_tools terraform terraform=1.15.5 terraform
		script_tools
		crane_tool
		cached argo-rollouts-crd v1.10.2 rollouts_crd v1.10.2
		debian_tool pgbouncer pgbouncer
		debian_tool promtool promtool prometheus
		debian_tool prometheus prometheus
		go_tool function-patch-and-transform github.com/crossplane-contrib/function-patch-and-transform function-patch-and-transform
	fi
	;;
*)
	echo "usage: $0 sandbox | lint | apidiff | release-tools | publish-tools | release | first-release" >&2
	exit 2
	;;
esac

(IFS=: && echo "${folders[*]}")
