#!/bin/sh
# Names the first pod that is neither ready nor done, and counts the others.
# The reason comes first, since Coder's page cuts a long line.
set -eu
pods=$(kubectl --context workspace get pods --all-namespaces --no-headers)
echo "$pods" | awk '
  { split($3, ready, "/") }
  $4 != "Completed" && $4 != "Terminating" && ready[1] != ready[2] && !count++ { first = ($4 == "Running" ? "Not ready" : $4) ": " $1 "/" $2 }
  END { print (count ? first (count > 1 ? ", and " count - 1 " more" : "") : "none") }'
