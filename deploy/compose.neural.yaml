# Adds a network: docker compose -f deploy/compose.yaml -f deploy/compose.neural.yaml up --build
services:
  server:
    build:
      args: {EXTRAS: "[neural]"}
    environment:
      PHRASEBAR_NEURAL: ${NEURAL:-HuggingFaceTB/SmolLM2-135M}
      XDG_CACHE_HOME: /networks  # it is fetched and prepared there at the first start
    volumes: [networks:/networks]

volumes:
  networks:
