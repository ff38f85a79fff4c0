#!/bin/sh
# Installs the Debian packages that the tests need, unless the machine has them all.
set -eu
packages="conntrack containernetworking-plugins debian-archive-keyring e2fsprogs iproute2 ipset iptables mmdebstrap mount util-linux"
# Other packages bring these too, and conflict with the ones of these names. The unit tests run busybox.
for program in busybox containerd runc; do
	command -v $program >/dev/null || packages="$packages $program"
done

missing=
for package in $packages; do
	[ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove $missing
