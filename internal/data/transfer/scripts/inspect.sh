# shellcheck shell=dash disable=SC2154
# Prints the kind of tar, whether the files at the top can be read, and their owners. It writes nothing.
tar_kind
if ! cd -P "$volume" 2>/dev/null; then
  echo denied
  exec stat -L -c %u:%g "$volume"
fi
access=readable
for name in ./* ./.[!.]*; do
  # Only opening tells, since root is nobody to an NFS server that squashes it.
  if [ "$name" != ./lost+found ] && [ ! -L "$name" ] && { [ -f "$name" ] || [ -d "$name" ]; } && ! true 2>/dev/null <"$name"; then
    access=denied
  fi
done
echo "$access"
find . -maxdepth 1 -exec stat -c %u:%g {} + 2>/dev/null || true
