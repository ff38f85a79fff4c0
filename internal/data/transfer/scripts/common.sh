# shellcheck shell=dash disable=SC2034
# Every script begins with this one. Its first argument is the folder at which the volume is mounted.
# The scripts run under dash, bash and BusyBox, with GNU's tools or BusyBox's.
set -eu
export LC_ALL=C
volume=$1
shift
staging=.provisionerd-staging

# remove deletes paths. A user other than root must first open the read-only folders among them.
remove() {
  rm -rf "$@" 2>/dev/null && return
  find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null || true
  rm -rf "$@"
}

# leave is the last act of a script that reads its input. containerd reports a command's end only once the input that
# is on its way has been read. So this reads on, after a line that tells the client to send no more.
leave() {
  remove "$1" || true
  echo enough || true
  cat >/dev/null
}

# each runs find over the volume's own files.
each() {
  find . -mindepth 1 -path ./lost+found -prune -o -path "./$staging" -prune -o "$@"
}

# tar_kind prints what this tar can do.
tar_kind() {
  case $(tar --help 2>&1) in
  *--xattrs-include*) echo gnu ;;
  *--exclude*) echo basic ;;
  *) echo minimal ;;
  esac
}
