# shellcheck shell=dash disable=SC2164,SC2154
# Unpacks the standard input into the staging folder. The arguments are tar's.
cd -P "$volume"
# This also cleans up after a client that was killed, whose stream ends too soon.
trap 'leave "$staging"' EXIT
trap 'exit 1' HUP PIPE TERM
remove "$staging"
mkdir -m 700 "$staging"
# The new files must not inherit a default ACL from the volume's root. GNU tar removes one that its archive lacks.
{ tar -cf - "$staging" | tar -xf - --acls; } 2>/dev/null || true
mkdir -m 700 "$staging/new"
# Writing the files to disk as they come leaves the commit little to wait for.
(while sleep 1 && kill -0 $$; do sync -f .; done) >/dev/null 2>&1 &
# BusyBox's tar applies the umask unless it runs as root.
umask 0
tar -xpf - --numeric-owner -C "$staging/new" "$@"
trap - EXIT
