# Prints /etc/passwd with the image's user 1000 under the user id that the platform has assigned.
# Coder's agent takes the home and the shell from that entry, and CRI-O's own has no shell.
uid=$(id -u) found=
while IFS=: read -r name password id rest || [ -n "$name" ]; do
	if [ "$id" = 1000 ] && [ -z "$found" ]; then
		found=yes id=$uid
	elif [ "$id" = "$uid" ]; then
		continue
	fi
	printf '%s:%s:%s:%s\n' "$name" "$password" "$id" "$rest"
done </etc/passwd
[ "${HOME:-/}" != / ] || HOME=/tmp
[ -n "$found" ] || printf 'coder:x:%s:0::%s:/bin/sh\n' "$uid" "$HOME"
