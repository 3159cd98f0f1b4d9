# For browsers: see docs/gateway.md. To use it, add it to kustomization.yaml.
apiVersion: apps/v1
kind: Deployment
metadata: {name: phrasebar-gateway}
spec:
  replicas: 2
  selector: {matchLabels: {app: phrasebar-gateway}}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  template:
    metadata:
      labels: {app: phrasebar-gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9465"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: gateway
          image: phrasebar
          args:
            - gateway
            - --origin=https://app.example.com
            - --listen=0.0.0.0:8090
            - --metrics=0.0.0.0:9465
            - --writer-key-file=/secrets/writer-keys
            - --tls-cert=/secrets/tls.crt
            - --tls-key=/secrets/tls.key
            - --server=phrasebar:50051
            - --server-ca=/secrets/ca.crt
          ports:
            - {name: websocket, containerPort: 8090}
            - {name: metrics, containerPort: 9465}
          readinessProbe: {httpGet: {path: /healthz, port: websocket, scheme: HTTPS}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: websocket, scheme: HTTPS}, periodSeconds: 20, timeoutSeconds: 5}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}  # until the Service stops sending connections
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        # It faces the public, so it gets neither the ticket keys nor the API tokens.
        - name: secrets
          secret:
            secretName: phrasebar
            items:
              - {key: writer-keys, path: writer-keys}
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
              - {key: ca.crt, path: ca.crt}
---
apiVersion: v1
kind: Service
metadata: {name: phrasebar-gateway}
spec:
  selector: {app: phrasebar-gateway}
  ports:
    - {name: websocket, port: 443, targetPort: websocket}
