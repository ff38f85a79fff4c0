{{- /* Not in crds/, which `helm upgrade` skips. Of several releases in one cluster, the first has it. */}}
{{- $crd := .Files.Get "crd/workspacecluster.yaml" }}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (fromYaml $crd).metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- $ours := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if and (dig "create" true (default dict .Values.crd)) (or (not $live) $ours) }}
{{ $crd }}
{{- end }}
