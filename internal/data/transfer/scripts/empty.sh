# shellcheck shell=dash disable=SC2164,SC2154
# Deletes all files of the volume.
cd -P "$volume"
for name in ./* ./.[!.]* ./..?*; do
  [ "$name" = ./lost+found ] || remove "$name"
done
