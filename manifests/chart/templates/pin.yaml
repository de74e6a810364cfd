{{- if include "reroll.enabled" . }}
{{- if .Values.pin }}
{{- /* Releases in two namespaces may have the same name. */}}
{{- $name := printf "%s-pin.%s" (include "reroll.name" .) .Release.Namespace }}
{{- $account := printf "%s:%s" .Release.Namespace (include "reroll.account" .) | replace "." "[.]" }}
{{- $policies := .Files.Get "pin/policies.yaml" | replace "reroll-pin" $name | replace "[^:]+:reroll" $account }}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- $policies = replace "/v1beta1" "/v1" $policies }}
{{- end }}
{{ $policies }}
{{- end }}
{{- end }}
