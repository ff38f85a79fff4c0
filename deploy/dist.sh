#!/usr/bin/env bash
# Writes release archives and their checksums to dist/. VERSION and PLATFORMS override the defaults.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}

rm -rf dist
mkdir dist
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

for platform in $platforms; do
	os=${platform%/*} arch=${platform#*/}
	name=provisionerd_${version}_${os}_$arch
	binary=provisionerd$(GOOS=$os GOARCH=$arch go env GOEXE)
	echo "$name"
	GOOS=$os GOARCH=$arch sh deploy/build.sh "$stage/$name/$binary" "$version"
	cp LICENSE README.md "$stage/$name"
	if [[ $os == windows ]]; then
		zip -qj "dist/$name.zip" "$stage/$name"/*
	else
		tar -czf "dist/$name.tar.gz" -C "$stage/$name" "$binary" LICENSE README.md
	fi
done

cd dist
if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
"${sum[@]}" provisionerd_* >SHA256SUMS
