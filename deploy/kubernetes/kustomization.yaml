apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [secret.yaml, storage.yaml, server.yaml, learning.yaml]  # add gateway.yaml for browsers
images:
  - {name: phrasebar, newTag: 0.1.0}  # add newName for your registry
