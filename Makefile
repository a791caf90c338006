# Where the packages are published. The default is the registry inside the sandbox.
REGISTRY ?= 127.0.0.1:5000/sandbox
VERSION ?= v0.0.0-dev
# amd64, arm64 or both.
PLATFORMS ?= amd64
CROSSPLANE_NAMESPACE ?= crossplane-system
# The name of a Secret in that namespace, if the registry asks for a password.
PULL_SECRET ?=
# The repository on GitHub from which krew downloads a release's plugin.
REPOSITORY ?= crossplane-contrib/provider-coder
SANDBOX ?= true
# Where package, publish and release write.
OUTPUT := _output

export CGO_ENABLED := 0
# In GOFLAGS so that tests, linters and builds share one build cache.
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS 2>/dev/null)) -trimpath
# Unexpanded, so that RUN can use the variables of the sandbox.
override RUN := $(value RUN)
export RUN

comma := ,
ARCHITECTURES := $(patsubst linux_%,%,$(notdir $(subst $(comma), ,$(PLATFORMS))))
SWEEP := ^TestCrashSweep$$
RELEASE_TEST := ^TestARelease
IN_SANDBOX := exec cluster/sandbox/run.sh
# Every connection would fail if the provider heeded PGSERVICE.
# The tests' stand-in for RDS knows these credentials. AWS's library must never call the metadata address.
MADE_UP_AWS := AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=made-up-id AWS_SECRET_ACCESS_KEY=made-up-secret
SANDBOX_TEST := TAP=1 POD_ENV='DEBUG=true POLL_INTERVAL=1h PGSERVICE=absent $(MADE_UP_AWS)' $(IN_SANDBOX) \
	go test -count=1 -p 1 -parallel 12 -timeout 30m
WITH_RELEASE := SANDBOX_RELEASE=$$(cluster/sandbox/install.sh release) && export SANDBOX_RELEASE &&
WITH_FIRST_RELEASE := SANDBOX_FIRST_RELEASE=$$(cluster/sandbox/install.sh first-release) && export SANDBOX_FIRST_RELEASE &&
# Both upgrade tests mostly wait for Crossplane, so their sandboxes run side by side.
UPGRADE_TESTS = $(WITH_RELEASE) $(WITH_FIRST_RELEASE) { \
	FIRST_VERSION=v0.0.0-first $(SANDBOX_TEST) ./test/upgrade -skip FromTheLastRelease $(TESTFLAGS) & from_first=$$!; \
	(FIRST_VERSION=v0.0.0 $(SANDBOX_TEST) ./test/upgrade -skip FromTheFirstRelease $(TESTFLAGS)); last_status=$$?; \
	wait $$from_first && exit $$last_status; }
PACKAGER := _output/tools/packager -registry '$(REGISTRY)' -version '$(VERSION)' \
	-architectures '$(ARCHITECTURES)' -crossplane-namespace '$(CROSSPLANE_NAMESPACE)' \
	-pull-secret '$(PULL_SECRET)' -binaries '$(OUTPUT)/bin' -output '$(OUTPUT)'

# $(call compile,packages) compiles tests before the sandbox competes for the processor.
compile = go list -export -deps -test $(1) >/dev/null

# $(call binaries,architecture,version,folder)
binaries = GOOS=linux GOARCH=$(1) go build -ldflags '-s -w -X main.version=$(2)' \
	-o $(3)/$(1)/ ./cmd/provider ./cmd/function ./cmd/exchange

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help generate check-generated check-compatibility lint vet unit test sweep demo bench uptest sandbox package publish \
	release check-release vulnerabilities binaries packager registry-is-set sandbox-tools sandbox-binaries sandbox-build

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

generate: ## Regenerate what comes from the API types.
	go generate ./apis/...

check-generated: ## Fail if generating would change a file.
	@cluster/check-generated.sh

check-compatibility: ## Fail if the API breaks with the last release, except as CHANGELOG.md declares.
	@$(WITH_RELEASE) tools=$$(cluster/sandbox/install.sh apidiff) && PATH="$$tools:$$PATH" && set -x && \
		go test -count=1 ./test/compatibility

# The linter's cache has the paths of source files, and with -trimpath every checkout would
# find the same entries. It would then look for nolint comments in another checkout's files.
lint: export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/provider-coder-lint$(CURDIR)
lint: ## Run golangci-lint on all code, tests included, and lint the workflows and the release scripts.
	@tools=$$(cluster/sandbox/install.sh lint) && PATH="$$tools:$$PATH" && set -x && \
		actionlint && shellcheck cluster/release/*.sh && golangci-lint run ./... && cd cluster && golangci-lint run ./...

vet: ## Run go vet on all code.
	go vet ./...
	go -C cluster vet ./...

vulnerabilities: ## Run govulncheck on the programs. Needs Go's vulnerability database.
	go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./cmd/...

unit: ## Run the unit tests, the random histories and a short fuzz. Needs no sandbox.
	go test ./apis/... ./cmd/... ./internal/...
	go test -run '^$$' -fuzz '^FuzzParse$$' -fuzztime 10s ./internal/clients/coder/dsn
	go test -run '^$$' -fuzz '^FuzzHandler$$' -fuzztime 10s ./internal/exchange
	go -C cluster test ./...

test: unit sandbox-build ## Run the unit tests, then the SQL, end-to-end, upgrade, runbook and install tests in sandboxes. Takes TESTFLAGS.
	$(call compile,./test/sql ./test/e2e ./test/upgrade ./test/runbooks ./test/install)
	$(SANDBOX_TEST) ./test/sql ./test/e2e -skip '$(SWEEP)' $(TESTFLAGS)
	$(UPGRADE_TESTS)
	$(foreach arch,amd64 arm64,$(call binaries,$(arch),v0.0.1,_output/sandbox/bin) &&) true
	$(SANDBOX_TEST) ./test/runbooks ./test/install -skip '$(RELEASE_TEST)' $(TESTFLAGS)

sweep: sandbox-build ## Crash the provider at every step of every flow, in a sandbox. Takes TESTFLAGS.
	$(call compile,./test/e2e)
	$(SANDBOX_TEST) ./test/e2e -run '$(SWEEP)' $(TESTFLAGS)

# Crossplane needs a newer Go than this module does. With that Go and the flags that install.sh
# gives it, the demo compiles the libraries that both use only once.
demo: export GOTOOLCHAIN = go$(shell awk '$$1 == "go" {print $$2}' cluster/sandbox/tools/crossplane/go.mod)
demo: export GOFLAGS += -gcflags=all=-dwarf=false
demo: export SANDBOX_TOOLS = demo
demo: sandbox-build ## Mint a token, move the database, and watch the old token stop working.
	@$(IN_SANDBOX) cluster/test/demo.sh

bench: sandbox-build ## Run the benchmark in a sandbox. Takes BENCHFLAGS.
	go list -export -deps ./test/bench >/dev/null
	$(WITH_RELEASE) TAP=0 $(IN_SANDBOX) go run ./test/bench $(BENCHFLAGS)

ifeq ($(SANDBOX),false)
uptest:
	cluster/test/uptest.sh
else
uptest: sandbox-build ## Run uptest from PATH in a sandbox, or on your own cluster with SANDBOX=false.
	@$(IN_SANDBOX) cluster/test/uptest.sh
endif

sandbox: sandbox-build ## Open a shell in a sandbox, or run RUN in one.
	@$(IN_SANDBOX)

package: binaries packager ## Build the packages into _output. Takes REGISTRY, VERSION, PLATFORMS and PULL_SECRET.
	$(PACKAGER)

publish: registry-is-set binaries packager ## Push the packages to REGISTRY, and write _output/install, _output/upgrade and _output/exchange.
	$(PACKAGER) -push

release: packager ## Build all that a release has into _output/release. Takes VERSION, REGISTRY and REPOSITORY.
	$(MAKE) binaries PLATFORMS=amd64,arm64
	$(PACKAGER) -architectures 'amd64 arm64' -layouts
	VERSION='$(VERSION)' REPOSITORY='$(REPOSITORY)' OUTPUT='$(OUTPUT)' cluster/release/build.sh

check-release: sandbox-build ## Build the last commit's release twice, compare the two, and install from one in a sandbox.
	cluster/release/check.sh _output/sandbox/release
	$(call compile,./test/install)
	$(SANDBOX_TEST) ./test/install -run '$(RELEASE_TEST)' $(TESTFLAGS)

registry-is-set:
	$(if $(filter file,$(origin REGISTRY)),$(error cannot publish without REGISTRY=<host>/<path>))

binaries:
	$(foreach arch,$(ARCHITECTURES),$(call binaries,$(arch),$(VERSION),$(OUTPUT)/bin) &&) true

packager:
	@go -C cluster build -ldflags '-s -w' -o ../_output/tools/ ./packager

sandbox-tools:
	@cluster/sandbox/install.sh sandbox >/dev/null

sandbox-binaries:
	@echo '==> Building the programs. The first build takes a few minutes.' >&2
	@$(call binaries,$(shell go env GOHOSTARCH),v0.0.1,_output/sandbox/bin)
	@go build -ldflags '-s -w' -o _output/sandbox/plugin/ ./cmd/kubectl-coder_token
	@ln -sf kubectl-coder_token _output/sandbox/plugin/kubectl_complete-coder_token

# There is no network in the sandbox, so every module is downloaded before it starts.
sandbox-build: sandbox-tools sandbox-binaries packager
	@go mod download
	@go -C cluster build -ldflags '-s -w' -o ../_output/tools/ ./sandbox
