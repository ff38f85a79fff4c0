#!/bin/sh
# Says why the agent's last container ended, as when it ran out of memory.
set -eu
ended=$(kubectl --context workspace get pods --namespace coder --selector provisionerd/pod=dev --output go-template='
{{- range .items}}{{if .status.reason}}{{.status.reason}}: {{.status.message}} {{else}}{{range .status.containerStatuses}}
{{- with .lastState.terminated}}{{.reason}} (exit code {{.exitCode}}) at {{.finishedAt}} {{end}}{{end}}{{end}}{{end}}')
echo "${ended:-none}"
