apiVersion: apps/v1
kind: Deployment
metadata: {name: phrasebar-server}
spec:
  selector: {matchLabels: {app: phrasebar-server}}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  template:
    metadata:
      labels: {app: phrasebar-server}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: server
          image: phrasebar
          args:
            - serve
            - --model=/models/live.model
            - --listen=0.0.0.0:50051
            - --health=0.0.0.0:50052
            - --metrics=0.0.0.0:9464
            - --key-file=/secrets/keys
            - --writer-key-file=/secrets/writer-keys
            - --token-file=/secrets/tokens
            - --tls-cert=/secrets/tls.crt
            - --tls-key=/secrets/tls.key
          env:
            - name: PHRASEBAR_REDIS
              valueFrom: {secretKeyRef: {name: phrasebar, key: redis-url}}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # Kubernetes' gRPC probes cannot speak TLS, so they have a port of their own.
          startupProbe: {grpc: {port: 50052}, periodSeconds: 2, failureThreshold: 60}
          readinessProbe: {grpc: {port: 50052}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 50052}, periodSeconds: 20, timeoutSeconds: 5}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}  # until the Service stops sending connections
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: phrasebar-models, readOnly: true}}
        - {name: secrets, secret: {secretName: phrasebar}}
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: phrasebar}
spec:
  selector: {app: phrasebar-server}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: phrasebar-server}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: phrasebar-server}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: phrasebar-server}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: phrasebar-server}}
