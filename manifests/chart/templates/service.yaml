{{- if include "reroll.enabled" . }}
{{- if or (.Values.service).enabled .Values.monitoring.serviceMonitor }}
apiVersion: v1
kind: Service
metadata:
  {{- include "reroll.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "reroll.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 9090
      targetPort: http
{{- end }}
{{- end }}
