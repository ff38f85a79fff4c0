#!/bin/sh
# Builds the static binary for GOOS and GOARCH. Usage: build.sh OUTPUT [VERSION]
set -eu
CGO_ENABLED=0 exec go build -trimpath -o "$1" \
	-ldflags "-s -w -X github.com/coder-vcluster/provisionerd/internal/version.release=${2:-}" ./cmd/provisionerd
