# shellcheck shell=dash disable=SC2164,SC2154
# Sums up the names, types, modes, links, times and contents of the files. The first argument adds to stat's format.
# It leaves out what tar does not copy, and the times of folders and symbolic links, which not every tar sets.
cd -P "$volume"
# A pipe hides a failure, so a failure adds the second argument, which differs for each volume.
{
  each ! -type s -exec stat -c "%N %f $1" {} + &&
    each -type f -exec stat -c '%n %Y %h' {} + &&
    each -type f -exec sha256sum {} + || echo "failed in $2"
} | sort | sha256sum
