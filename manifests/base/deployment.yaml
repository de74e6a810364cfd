apiVersion: apps/v1
kind: Deployment
metadata:
  name: reroll
  namespace: reroll
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: reroll
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reroll
    spec:
      serviceAccountName: reroll
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: reroll
          image: reroll:0.1.0
          args:
            - --debounce=2s
            - --compare=consumed
            - --alert-on=roll,failure,halt,rollback,recovery
            - --live-config=reroll-config
          env:
            - name: RELOADER_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: RELOADER_DEPLOYMENT_NAME
              value: reroll
          ports:
            - name: http
              containerPort: 9090
          livenessProbe:
            httpGet:
              path: /live
              port: http
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 128Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
