# Writes a small Debian system with the user coder (1000) to the tar archive $1.
set -eu
mmdebstrap --quiet --variant=essential --format=tar \
	--include=acl,attr,ca-certificates,curl,perl,procps,socat \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/info/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	--dpkgopt='path-exclude=/usr/share/man/*' \
	--customize-hook='echo coder:x:1000:1000::/home/coder:/bin/bash >>"$1/etc/passwd"' \
	--customize-hook='echo coder:x:1000: >>"$1/etc/group"' \
	--customize-hook='install -d -o 1000 -g 1000 "$1/home/coder"' \
	bookworm "$1"
