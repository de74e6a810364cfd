# The rights for reload-strategy: in-place. A workload, a namespace or a flag still has to choose that strategy.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: ClusterRole, name: reroll }
    patch: |-
      - op: add
        path: /rules/-
        value: { apiGroups: [""], resources: [pods], verbs: [patch] }
      - op: add
        path: /rules/-
        value: { apiGroups: [""], resources: [pods/proxy], verbs: [create] }
