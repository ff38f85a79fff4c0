name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: azure/setup-helm@v4
      - uses: goreleaser/goreleaser-action@v6
        with: {version: "~> v2", install-only: true}
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: make release REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
        env:
          GITHUB_TOKEN: ${{ github.token }}
