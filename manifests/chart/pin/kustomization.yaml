# Helm reads only files inside its chart, so the one copy of these lives here. components/pin includes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - policies.yaml
