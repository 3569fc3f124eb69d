# From the repository's top folder, after `make build`:
#   docker build -f examples/deploy/Dockerfile -t sandprof-python:dev .
#   docker run --name job sandprof-python:dev python3 -c 'sum(range(10**8))'
#   docker logs job | sandprof report -
FROM python:3.13-slim
COPY bin/sandprof-agent /usr/local/bin/
ENTRYPOINT ["sandprof-agent", "run", "--export", "stdout", "--"]
