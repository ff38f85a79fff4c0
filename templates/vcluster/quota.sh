#!/bin/sh
# Shows the use of the workspace's quota. The quota itself is outside the cluster, so this adds up the pods and claims.
set -eu
# A pod without conditions has not been admitted outside. A dash stands for what a container does not state.
taken=$(kubectl --context workspace get pods,pvc --all-namespaces --output go-template='
{{define "takes"}}{{with .resources}}{{or .requests.cpu "-"}} {{or .requests.memory "-"}} {{or .limits.memory "-"}}{{else}}- - -{{end}}{{end}}
{{range .items}}{{if eq .kind "PersistentVolumeClaim"}}claim {{.spec.resources.requests.storage}}
{{else if and .status.conditions (eq .status.phase "Pending" "Running")}}{{range .spec.containers}}container {{template "takes" .}}
{{end}}{{range .spec.initContainers}}{{if .restartPolicy}}container{{else}}init{{end}} {{template "takes" .}}
{{end}}pod
{{end}}{{end}}')
echo "$taken" | awk -v short="$*" \
  -v hard='${join(" ", [for entry in ["requests.cpu", "requests.memory", "limits.memory", "requests.storage", "pods"] : lookup(quota.hard, entry, "-")])}' \
  -v defaults='${lookup(quota.default_requests, "cpu", "0")} ${lookup(quota.default_requests, "memory", "0")} ${lookup(quota.default_limits, "memory", "0")}' '
function amount(text, unit) {
  unit = text
  sub(/^[0-9.]+/, "", unit)
  return text * (unit in units ? units[unit] : 1)
}
function show(i, number) { return sprintf("%g", int(number / (unit[i] == "GiB" ? units["Gi"] : 1) * 100 + 0.5) / 100) }
BEGIN {
  n = split("m 0.001 k 1e3 M 1e6 G 1e9 T 1e12 Ki 1024 Mi 1048576 Gi 1073741824 Ti 1099511627776", table)
  for (i = 1; i < n; i += 2) units[table[i]] = table[i + 1]
  split(hard, limit); split(defaults, assumed)
  split("CPU requests,memory requests,memory limits,storage,pods", name, ","); split("cores,GiB,GiB,GiB,", unit, ",")
}
$1 == "claim" { used[4] += amount($2) }
$1 == "container" || $1 == "init" {
  for (i = 1; i <= 3; i++) {
    takes = amount($(i + 1) == "-" ? assumed[i] : $(i + 1))
    if ($1 == "container") sum[i] += takes; else if (takes > most[i]) most[i] = takes
  }
}
$1 == "pod" {
  for (i = 1; i <= 3; i++) { used[i] += sum[i] > most[i] ? sum[i] : most[i]; sum[i] = most[i] = 0 }
  used[5]++
}
END {
  for (i = 1; i <= 5; i++) {
    if (limit[i] == "-") continue
    share = amount(limit[i]) > 0 ? used[i] / amount(limit[i]) : 1
    if (!fullest || share > largest) { fullest = i; largest = share }
    if (!short) printf "%-16s %3d%%   %s of %s %s\n", name[i], share * 100, show(i, used[i]), show(i, amount(limit[i])), unit[i]
  }
  if (!fullest) print "no quota"; else if (short) printf "%d%% (%s)\n", largest * 100, name[fullest]
}'
