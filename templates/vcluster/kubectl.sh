#!/bin/sh
# Uses the image's kubectl, or else keeps one of the cluster's version on the home volume.
set -eu
if command -v kubectl >/dev/null; then
  exit 0
fi
kept="$HOME/.cache/kubectl/${version}"
if [ ! -x "$kept" ]; then
  echo "Downloading kubectl ${version}"
  mkdir -p "$HOME/.cache/kubectl"
  curl -fsSL --retry 3 -o "$kept.part" "https://dl.k8s.io/release/v${version}/bin/linux/${arch}/kubectl"
  chmod +x "$kept.part"
  mv "$kept.part" "$kept"
fi
ln -sf "$kept" "$CODER_SCRIPT_BIN_DIR/kubectl"
