# The same deployment with a network. Its image is built with --build-arg EXTRAS=[neural].
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes]
patches:
  - path: server.yaml
