apiVersion: apps/v1
kind: Deployment
metadata: {name: phrasebar-archiver}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: phrasebar-archiver}}
  template:
    metadata:
      labels: {app: phrasebar-archiver}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: archiver
          image: phrasebar
          args: [archive, --archive=/archive, --follow]
          env:
            - name: PHRASEBAR_REDIS
              valueFrom: {secretKeyRef: {name: phrasebar, key: redis-url}}
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: archive, mountPath: /archive}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: archive, persistentVolumeClaim: {claimName: phrasebar-archive}}
        - {name: scratch, emptyDir: {}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: phrasebar-trainer}
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 3600
      template:
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
          # The archive's volume, and the file locks on it, belong to one node.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - labelSelector: {matchLabels: {app: phrasebar-archiver}}
                  topologyKey: kubernetes.io/hostname
          containers:
            - name: trainer
              image: phrasebar
              args: [train, --model=/models/live.model, --archive=/archive, --json]
              env:
                - name: PHRASEBAR_REDIS
                  valueFrom: {secretKeyRef: {name: phrasebar, key: redis-url}}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 4Gi}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: models, mountPath: /models, readOnly: true}
                - {name: archive, mountPath: /archive}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - {name: models, persistentVolumeClaim: {claimName: phrasebar-models, readOnly: true}}
            - {name: archive, persistentVolumeClaim: {claimName: phrasebar-archive}}
            - {name: scratch, emptyDir: {}}
