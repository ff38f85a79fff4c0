#!/bin/sh
# Pushes the chart of the tag that is checked out to $REGISTRY/charts, with that tag's image as its default. The arguments go to `helm push`.
set -eu
tag=$(git describe --tags --exact-match)
cp -R deploy/provisionerd dist/chart
sed -e "s|^  repository: \"\"|  repository: $REGISTRY/provisionerd|" -e "s|^  tag: \"\"|  tag: $tag|" deploy/provisionerd/values.yaml >dist/chart/values.yaml
helm package dist/chart --version "${tag#v}" --app-version "$tag" --destination dist
helm push "dist/provisionerd-${tag#v}.tgz" "oci://$REGISTRY/charts" "$@"
