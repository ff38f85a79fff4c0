# shellcheck shell=dash disable=SC2164,SC2154
# Runs tar with the arguments.
cd -P "$volume"
exec tar -cf - --numeric-owner "$@"
