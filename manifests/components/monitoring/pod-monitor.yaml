apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: reroll
  namespace: reroll
  labels:
    app.kubernetes.io/name: reroll
spec:
  # The rules and the dashboard select job="reroll".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: reroll
  podMetricsEndpoints:
    - port: http
      # reroll_workload_state must keep the namespace of its workload.
      honorLabels: true
