# Writes Debian's static BusyBox and the user coder (1000) to the tar archive $1.
set -eu
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mmdebstrap --quiet --variant=extract --include=busybox-static bookworm "$work/debian"

mkdir "$work/image"
cd "$work/image"
mkdir -p bin etc root usr/bin home/coder
mkdir -m 1777 tmp
chown 1000:1000 home/coder
cp ../debian/bin/busybox bin/
for applet in $(bin/busybox --list); do
	[ "$applet" = busybox ] || ln -s busybox "bin/$applet"
done
ln -s /bin/busybox usr/bin/env
printf '%s\n' root:x:0:0::/root:/bin/sh coder:x:1000:1000::/home/coder:/bin/sh >etc/passwd
printf '%s\n' root:x:0: coder:x:1000: >etc/group
tar --numeric-owner -cf "$1" .
