version: "2"

run:
  timeout: 15m
  allow-parallel-runners: true

linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - durationcheck
  - errname
  - errorlint
  - exhaustive
  - gocognit
  - gocritic
  - godox
  - intrange
  - misspell
  - nilerr
  - nolintlint
  - revive
  - rowserrcheck
  - unconvert
  - unparam
  - usestdlibvars
  - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
    # Errors from Close, Flush and printing.
    - std-error-handling

formatters:
  enable:
  - gofmt
  - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
