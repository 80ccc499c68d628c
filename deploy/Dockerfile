# From the project's root: docker build -f deploy/Dockerfile -t offbeat .
FROM python:3.12-slim

RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir "/source[nats]" \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin offbeat \
    && install --directory --owner offbeat --group offbeat --mode 700 /var/lib/offbeat /var/cache/offbeat

# Numba uses only a cache that it can write to, so on a read-only root the cache is a volume.
# Docker fills a new volume from the image, which brings the compiled kernels along.
ENV NUMBA_CACHE_DIR=/var/cache/offbeat
USER 10001:10001
RUN offbeat compile
VOLUME ["/var/lib/offbeat", "/var/cache/offbeat"]

EXPOSE 9470
HEALTHCHECK --start-period=2m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9470); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["offbeat"]
CMD ["run", "--state", "/var/lib/offbeat", "--http", "0.0.0.0:9470"]
