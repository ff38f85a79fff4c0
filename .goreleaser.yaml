# `make release` publishes the tag that is checked out. See docs/contributing.md.
version: 2
project_name: provisionerd

builds:
  - main: ./cmd/provisionerd
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/coder-vcluster/provisionerd/internal/version.release={{ .Tag }}"]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - name_template: "{{ .ProjectName }}_{{ .Tag }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE, README.md]
    format_overrides: [{goos: windows, formats: [zip]}]

checksum:
  name_template: SHA256SUMS

kos:
  - build: provisionerd
    bare: true
    # The program needs CA certificates, and nothing else.
    base_image: gcr.io/distroless/static:nonroot
    platforms: [linux/amd64, linux/arm64]
    tags: ["{{ .Tag }}"]
    user: "65532:65532"
    sbom: none
    labels:
      org.opencontainers.image.title: provisionerd
      org.opencontainers.image.licenses: AGPL-3.0-only

# CHANGELOG.md is written by hand.
changelog:
  disable: true

release:
  disable: '{{ not (isEnvSet "GITHUB_TOKEN") }}'
  prerelease: auto
