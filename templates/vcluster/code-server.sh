#!/bin/sh
# Uses the image's code-server, or else installs one on the home volume, once.
set -eu
PATH="$PATH:$HOME/.local/bin"
if ! command -v code-server >/dev/null; then
  installer=$(curl -fsSL --retry 3 https://code-server.dev/install.sh)
  sh -c "$installer" install --method=standalone --prefix="$HOME/.local"
fi
# Coder has already checked who connects, and only it can reach this port.
code-server --auth none --bind-addr 127.0.0.1:13337 >/tmp/code-server.log 2>&1 &
