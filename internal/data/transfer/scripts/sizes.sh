# shellcheck shell=dash disable=SC2164,SC2154
# Prints each file's blocks, size, number of links and path. Two slashes end a record, since no path has those.
cd -P "$volume"
each -type f -exec stat -c '%b %s %h %n//' {} +
