# shellcheck shell=dash disable=SC2164,SC2154
# Deletes what an interrupted transfer has staged. Then it prints a line each for the kind of tar, whether files can
# be given owners, all and free KiB, and all and free inodes. Every path follows and ends in a NUL. A folder's path comes twice.
tar_kind
keeps_owners() {
  cd -P "$volume" && remove "$staging" || return
  # A volume may be too full for one more folder.
  if ! mkdir "$staging"; then
    chown "$(stat -c %u .)" .
    return
  fi
  local owner
  owner=$(chown 1:1 "$staging" && stat -c %u:%g "$staging")
  rmdir "$staging"
  [ "$owner" = 1:1 ]
}
if (keeps_owners) 2>/dev/null; then
  echo owners
  cd -P "$volume"
else
  echo no-owners
  cd -P "$volume"
  each -type d ! -perm -500 -exec chmod u+rx {} \; 2>/dev/null || true
fi
second_line() { read -r _ && read -r _ total _ free _ && echo "$total $free"; }
df -Pk . | second_line || echo
df -Pi . 2>/dev/null | second_line || echo
each -type d -print0 -print0 -o -print0
