# shellcheck shell=dash disable=SC2164,SC2154,SC2034,SC2317
# Reads calls of the functions below from the standard input, one on each line. A path is "" for the volume's root, or
# begins with a slash. The argument makes names unique. Exit code 3 says that all was done, though a tool complained.
cd -P "$volume"
root=$PWD staged=$PWD/$staging/new unique=$1 swaps=0 status=0
newline='
'

is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }
exists() { [ -e "$1" ] || [ -L "$1" ]; }

# enter goes into a folder, unless a program has put a symbolic link in its way. Names
# that are relative to the current folder then stay in that folder, whatever is swapped above it.
enter() {
  cd -P "$root$1" 2>/dev/null && [ "$PWD" = "$root$1" ] && { [ -w . ] || chmod u+w .; }
}

# swap is for a folder that takes the place of a file, or the reverse, which no single rename does.
swap() {
  swaps=$((swaps + 1))
  local name="./${1##*/}" aside="./.provisionerd-old-$unique-$swaps"
  mv -f "$name" "$aside" || return
  if mv -f "$1" .; then
    remove "$aside" || true
    return
  fi
  if exists "$name"; then remove "$aside"; else mv -f "$aside" "$name"; fi
  return 1
}

# place renames staged entries into a folder, each over the one that it replaces.
place() {
  local new
  if ! enter "$1"; then
    echo "a program keeps replacing the folder .$1, or it cannot be written" >&2
    return 1
  fi
  shift
  mv -f "$@" . 2>/dev/null && return
  for new; do
    if is_folder "$new" && is_folder "./${new##*/}"; then
      echo "a program keeps making the folder ${new#"$staged/"}" >&2
      settled=false
    elif exists "$new"; then
      mv -f "$new" . 2>/dev/null || swap "$new" || settled=false
    fi
  done
}

# walk places what a staged folder holds. A folder that the volume has too is never moved, so it keeps its identity.
walk() {
  local at="$1" new
  set --
  for new in "$staged$at"/* "$staged$at"/.[!.]* "$staged$at"/..?*; do
    if is_folder "$new" && is_folder "$root$at/${new##*/}"; then
      walk "$at/${new##*/}"
    elif exists "$new"; then
      set -- "$@" "$new"
    fi
    if [ $# = 200 ]; then
      place "$at" "$@" || settled=false
      set --
    fi
  done
  [ $# = 0 ] || place "$at" "$@" || settled=false
}

# merge moves all staged files into the volume. It tries again where a program has changed a folder meanwhile.
merge() {
  local round
  is_folder "$staged" || { echo "something has deleted $staging" >&2; exit 1; }
  remove "$staged/$staging"
  # After a crash of the node, a name must not lead to a file whose content never reached the disk.
  sync -f "$root" 2>/dev/null || sync
  for round in 1 2 3 4 5 6 7 8 9; do
    settled=true
    walk "" 2>/dev/null
    if $settled; then break; fi
  done
  $settled || { settled=true; walk ""; }
  $settled && is_folder "$staged"
}

# fill writes a piece of a file that has holes: PATH PIECE OFFSET, in blocks of 32 KiB.
fill() {
  dd if="$staged/$staging/$2" of="$staged$1" bs=32768 seek="$3" conv=notrunc status=none
  rm -f "$staged/$staging/$2"
}

# seal ends such a file: PATH SIZE MODE TIME.
seal() {
  dd if=/dev/null of="$staged$1" bs=1 seek="$2" status=none
  chmod "$3" "$staged$1"
  touch -d "@$4" "$staged$1"
}

# in_staging and in_volume run a command there, for what BusyBox's tar does not set.
in_staging() { cd -P "$staged" && "$@"; }
in_volume() { cd -P "$root" && { "$@" || status=3; }; }

unstage() { remove "$staged$1"; }

# drop deletes names from a folder. What a program makes in them meanwhile may stay.
drop() {
  enter "$1" || return 0
  shift
  remove "$@" || status=3
}

# folders gives the folders their owners, modes and times, from a tar that is the rest of the input. The arguments are tar's.
folders() {
  enter "" || true
  remove "$root/$staging" || status=3
  tar -xzpf - --numeric-owner -C "$root" "$@" || status=3
  sync -f "$root" 2>/dev/null || sync
  end
}

end() { exit "$status"; }

# No file in the staging folder has yet replaced another, so nothing is lost with it.
trap 'leave "$root/$staging"' EXIT
trap 'exit 1' HUP PIPE TERM
# A line that is cut off is not read.
while IFS= read -r call; do
  eval "$call"
done
echo "the list of changes is cut off" >&2
exit 1
