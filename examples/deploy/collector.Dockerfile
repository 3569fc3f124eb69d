# From the repository's top folder, after `make build`:
#   docker build -f examples/deploy/collector.Dockerfile -t sandprof-collector:dev .
# The base has nsenter and setpriv, which collector-daemonset.yaml starts with.
FROM debian:stable-slim
COPY bin/sandprof /usr/local/bin/
ENTRYPOINT ["sandprof", "collect"]
