# Give each model its own file name here, so that a rollout can run old and new side by side.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: phrasebar-models}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 5Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: phrasebar-archive}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 50Gi}}
