#!/bin/sh
# Installs the Debian packages that the tests need, unless the machine has them all.
set -eu
packages="conntrack containerd containernetworking-plugins debian-archive-keyring e2fsprogs iproute2 ipset iptables mmdebstrap mount runc util-linux"
# The unit tests run it too. Debian has two builds that exclude each other, and either will do.
command -v busybox >/dev/null || packages="$packages busybox"

missing=
for package in $packages; do
	[ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
