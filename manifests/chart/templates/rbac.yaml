{{- if include "reroll.enabled" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "reroll.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $name := include "reroll.name" . }}
{{- include "reroll.grant" (dict "root" . "name" (printf "%s-own" $name) "namespace" .Release.Namespace "rules" "reroll.ownRules") }}
{{- /* Releases in two namespaces may have the same name. */}}
{{- $unique := printf "%s.%s" $name .Release.Namespace }}
{{- range .Values.namespaces | default (list "") }}
{{- include "reroll.grant" (dict "root" $ "name" $unique "namespace" . "rules" "reroll.rules") }}
{{- end }}
{{- end }}
{{- end }}
