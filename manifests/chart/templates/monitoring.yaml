{{- if include "reroll.enabled" . }}
{{- $labels := merge (include "reroll.labels" . | fromYaml) .Values.monitoring.labels }}
{{- $name := include "reroll.name" . }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "reroll.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      honorLabels: true
{{- end }}
{{- if .Values.monitoring.serviceMonitor }}
{{- if .Values.monitoring.podMonitor }}
{{- fail "set monitoring.podMonitor or monitoring.serviceMonitor: with both, every sample would count twice" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "reroll.selector" . | nindent 6 }}
  endpoints:
    - port: http
      honorLabels: true
{{- end }}
{{- if .Values.monitoring.rules }}
{{- /* Each release alerts on its own namespace alone. */}}
{{- $selector := printf `job="reroll",namespace=%q` .Release.Namespace }}
{{- $rules := .Files.Get "monitoring/rules.yaml" | replace `job="reroll"` $selector | fromYaml }}
---
{{ set $rules "metadata" $metadata | toYaml }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  {{- (.Files.Glob "monitoring/reroll.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
