version: "2"
run:
  tests: true
  build-tags: [ingress]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errname
    - errorlint
    - gochecknoinits
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test: {begin: false}
      tb: {begin: false, name: false}
  exclusions:
    presets:
      - std-error-handling
    rules:
      # A method that implements an interface is documented by the interface.
      - linters: [revive]
        text: "exported method .* should have comment"
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
