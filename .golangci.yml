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
    - forbidigo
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
    forbidigo:
      forbid:
        - pattern: '^spec\.Kind(VCluster|ClusterAPI|Existing|Imported)$'
          msg: Ask for a capability, as in Kind.Is().Virtual.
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
      # The kinds are named where their blocks are decoded, and where a layout is made from outside.
      - linters: [forbidigo]
        path: '(_test|blocks/workspace/(cluster|kinds|types)|cluster/kinds/kinds|cli/kubeconfig/fetch|cli/operate/retained)\.go$'
      # A method that implements an interface is documented by the interface.
      - linters: [revive]
        text: "exported method .* should have comment"
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
