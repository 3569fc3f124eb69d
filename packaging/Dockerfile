# An image with nothing but the two programs. make dist puts this file beside the archives:
#   docker build -t sandprof dist
# Another image then takes the agent from it:
#   COPY --from=sandprof /sandprof-agent /usr/local/bin/
FROM scratch AS archive
ARG TARGETARCH
ADD sandprof_@VERSION@_linux_${TARGETARCH}.tar.gz /

FROM scratch
ARG TARGETARCH
COPY --from=archive /sandprof_@VERSION@_linux_${TARGETARCH}/bin/ /
COPY --from=archive /sandprof_@VERSION@_linux_${TARGETARCH}/share/doc/sandprof/LICENSE /licenses/
COPY --from=archive /sandprof_@VERSION@_linux_${TARGETARCH}/share/doc/sandprof/licenses/ /licenses/
ENTRYPOINT ["/sandprof"]
