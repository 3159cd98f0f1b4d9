apiVersion: apps/v1
kind: Deployment
metadata: {name: phrasebar-server}
spec:
  template:
    spec:
      # The first pod fetches and prepares the network on the volume. Later ones find it there.
      initContainers:
        - name: network
          image: phrasebar:0.1.0
          args: [model, prepare, HuggingFaceTB/SmolLM2-135M]
          env:
            - {name: XDG_CACHE_HOME, value: /models/networks}
          resources:
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: server
          env:
            - {name: PHRASEBAR_NEURAL, value: HuggingFaceTB/SmolLM2-135M}
            - {name: XDG_CACHE_HOME, value: /models/networks}
          resources:
            requests: {cpu: "1", memory: 1536Mi}
            limits: {memory: 2Gi}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: phrasebar-models, readOnly: false}}
