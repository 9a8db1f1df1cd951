FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt ./
RUN python -m venv --without-pip /opt/gateway \
    && pip --python /opt/gateway/bin/python install --require-hashes --only-binary :all: -r requirements.txt
COPY pyproject.toml README.md ./
COPY adapters adapters
COPY gateway gateway
RUN pip --python /opt/gateway/bin/python install --no-deps .

FROM python:3.11-slim
# The image has no bytecode for the standard library, and a read-only root could not keep any.
RUN python -m compileall -q -x '/(test|tests|lib2to3|site-packages)/' /usr/local/lib/python3.11 \
    && install -d -o 65532 -g 65532 /var/lib/vertex-gateway
COPY --from=build /opt/gateway /opt/gateway
# The default store goes in the volume. /dev/shm can be written when the root cannot.
ENV PATH=/opt/gateway/bin:$PATH XDG_STATE_HOME=/var/lib TMPDIR=/dev/shm GATEWAY_OPS_PORT=9464
USER 65532:65532
VOLUME /var/lib/vertex-gateway
EXPOSE 8080 9464
HEALTHCHECK --interval=15s --start-period=30s CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['GATEWAY_OPS_PORT'])); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["vertex-gateway"]
CMD ["serve", "--host", "0.0.0.0"]
