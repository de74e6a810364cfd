apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  color: blue
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  replicas: 2
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: shop
          image: example.com/app:1
          command:
            - sh
            - -c
            - trap 'exit 0' TERM; [ "$color" != broken ] || exit 1; printf %s "$color" >/tmp/color; httpd -f -p 8080 -h /tmp & wait
          envFrom:
            - configMapRef:
                name: settings
          readinessProbe:
            httpGet:
              path: /color
              port: 8080
            periodSeconds: 1
