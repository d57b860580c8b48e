# One image for every party. From the repository's root:  docker build -f deploy/Dockerfile -t kinscore .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY . .
ARG EXTRAS=postgres,cluster
# For a processor without AVX2:  --build-arg POLARS="polars[rtcompat]"
ARG POLARS=polars
RUN python -m venv /opt/kinscore && /opt/kinscore/bin/pip install --no-cache-dir ".[${EXTRAS}]" "${POLARS}"
# setup.py goes on without the compiled modules. An image must not.
RUN /opt/kinscore/bin/python -I -c "import kinscore.transport._native, kinscore.smpc._native"

FROM ${BASE}
# A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 10001 kinscore \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/kinscore --shell /usr/sbin/nologin kinscore \
    && install -d -o kinscore -g kinscore -m 700 /var/lib/kinscore /exchange /stick
COPY --from=build /opt/kinscore /opt/kinscore
ENV PATH=/opt/kinscore/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/kinscore
ENTRYPOINT ["kinscore"]
CMD ["--help"]
