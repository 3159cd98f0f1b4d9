# From the repository's root: docker build -f deploy/Dockerfile -t phrasebar:0.1.0 .
FROM python:3.14-slim AS build
# --build-arg EXTRAS=[neural] for an image that can run a network.
ARG EXTRAS=
COPY . /source
RUN python -m venv /opt/phrasebar \
    && /opt/phrasebar/bin/pip install --no-cache-dir -c /source/constraints.txt "/source$EXTRAS"

FROM python:3.14-slim
COPY --from=build /opt/phrasebar /opt/phrasebar
RUN useradd --uid 10001 --create-home phrasebar \
    && install -d -o phrasebar -m 700 /archive /networks
# Kernels are compiled on first use, for the processor that runs them.
ENV PATH=/opt/phrasebar/bin:$PATH NUMBA_CACHE_DIR=/tmp/kernels MPLCONFIGDIR=/tmp/matplotlib
USER 10001
EXPOSE 50051 9464
ENTRYPOINT ["phrasebar"]
CMD ["--help"]
