# One machine. Every port is published on loopback only: see docs/operations.md.
name: phrasebar

x-phrasebar: &phrasebar
  image: phrasebar:0.1.0
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on: [redis]
  environment:
    PHRASEBAR_REDIS: redis://redis:6379
    PHRASEBAR_REDIS_PASSWORD: ${REDIS_PASSWORD:?choose a password for Redis}

x-model: &model ${MODEL:?give the absolute path of a model}:/models/live.model:ro

services:
  redis:
    image: valkey/valkey:8-alpine
    restart: unless-stopped
    command:
      - valkey-server
      - --requirepass
      - ${REDIS_PASSWORD}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --auto-aof-rewrite-min-size
      - 1mb
      - --maxmemory
      - 1gb
      - --maxmemory-policy
      - noeviction
    volumes: [redis:/data]

  server:
    <<: *phrasebar
    build: {context: .., dockerfile: deploy/Dockerfile}  # for the archiver and the trainer too
    command:
      - serve
      - --model=/models/live.model
      - --listen=0.0.0.0:50051
      - --metrics=0.0.0.0:9464
      - --workers=0
      - --key-file=/run/secrets/keys
      - --insecure
    secrets: [keys]
    volumes: [*model]
    ports: ["127.0.0.1:50051:50051"]

  archiver:
    <<: *phrasebar
    depends_on: [server]
    command: [archive, --archive=/archive, --follow]
    volumes: [archive:/archive]

  trainer:
    <<: *phrasebar
    depends_on: [server]
    command: [train, --model=/models/live.model, --archive=/archive, --every=1d]
    volumes: [*model, archive:/archive]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana}
    volumes: [./grafana:/etc/grafana/provisioning:ro]
    ports: ["127.0.0.1:3000:3000"]

secrets:
  keys:
    file: ${KEY_FILE:?give the path of a key file that user 10001 can read}

volumes:
  archive:
  prometheus:
  redis:
