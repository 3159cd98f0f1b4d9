# Adds a gateway for browsers: docker compose -f compose.yaml -f compose.gateway.yaml up
services:
  gateway:
    image: phrasebar:0.1.0
    pull_policy: never
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    depends_on: [server]
    command:
      - gateway
      - --origin=${ORIGIN:?give the site whose pages may connect}
      - --listen=0.0.0.0:8090
      - --metrics=0.0.0.0:9465
      - --writer-key-file=/run/secrets/writer-keys
      - --server=server:50051
      - --insecure
    secrets: [writer-keys]
    ports: ["127.0.0.1:8090:8090"]

secrets:
  writer-keys:
    file: ${WRITER_KEY_FILE:?give the path of a writer key file that user 10001 can read}
