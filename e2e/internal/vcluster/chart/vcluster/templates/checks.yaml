{{- $removed := dict "controlPlane.distro.k3s" "0.33.0" }}
{{- range splitList " " "sync.toHost.volumeSnapshots sync.toHost.volumeSnapshotContents sync.fromHost.volumeSnapshotClasses deploy.volumeSnapshotController rbac.enableVolumeSnapshotRules" }}
{{- $_ := set $removed . "0.36.0" }}
{{- end }}
{{- range $path, $since := $removed }}
{{- $value := $.Values.AsMap }}
{{- range splitList "." $path }}{{ $value = get (default dict $value) . }}{{ end }}
{{- if and $value (semverCompare (print ">=" $since) $.Chart.Version) }}
{{- fail (printf "%s was removed in %s and is no longer supported" $path $since) }}
{{- end }}
{{- end }}
