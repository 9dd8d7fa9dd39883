# From the repository's root: docker build -f deploy/Dockerfile -t sandcell .

# The wheel needs a C library as new as the one that it was compiled with.
ARG RUST_IMAGE=rust:1.95-slim-bookworm
ARG PYTHON_IMAGE=python:3.13-slim-bookworm
# "compiled" from the source, or "prebuilt" in dist/.
ARG WHEEL=compiled

FROM ${RUST_IMAGE} AS compiled
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && python3 -m venv /opt/build
COPY . /source
RUN /opt/build/bin/pip wheel --no-deps --wheel-dir /wheels /source

FROM scratch AS prebuilt
COPY dist/ /wheels/

FROM ${WHEEL} AS wheel

FROM ${PYTHON_IMAGE}
# What scripts may import besides the standard library, such as "pandas matplotlib". To export by
# the OTEL_* variables, add opentelemetry-sdk and opentelemetry-exporter-otlp-proto-http.
ARG PACKAGES=""
RUN --mount=type=bind,from=wheel,source=/wheels,target=/wheels \
    python3 -m venv /opt/sandcell \
    && /opt/sandcell/bin/pip install --no-cache-dir /wheels/sandcell-*linux*_"$(uname -m)".whl ${PACKAGES} \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp sandcell \
    && install --directory --owner sandcell --group sandcell /etc/sandcell
# The official image has no bytecode for the standard library, and a read-only root can gain none.
RUN python3 -c "import compileall, os; compileall.compile_dir(os.path.dirname(os.__file__), quiet=2)"
ENV PATH=/opt/sandcell/bin:${PATH} SANDCELL_KEYS=/etc/sandcell/keys.json
# A number, since Kubernetes cannot tell from a name that it is not root.
USER 10001:10001
EXPOSE 8700
ENTRYPOINT ["sandcell", "serve", "--listen=0.0.0.0:8700"]
