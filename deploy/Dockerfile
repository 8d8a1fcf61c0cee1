# The server. Build from the top of the checkout: docker build --file deploy/Dockerfile .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates python3 python3-venv tzdata \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
# PEM text, for a network whose package index is signed by a private authority.
ARG EXTRA_CA=
# Optional installs, between spaces, such as "cluster llm".
ARG EXTRAS=
WORKDIR /src
RUN python3 -m venv /opt/replaybox \
    && { cat /etc/ssl/certs/ca-certificates.crt; printf '%s\n' "$EXTRA_CA"; } > /tmp/ca.pem
ENV PIP_CERT=/tmp/ca.pem PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# The dependencies go first, so that a change to the code rebuilds in seconds.
COPY pyproject.toml constraints.txt ./
RUN python3 -c 'import sys, tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
        print(*p["dependencies"], *(d for e in sys.argv[1:] for d in p["optional-dependencies"][e]), sep="\n")' \
        $EXTRAS > needs.txt \
    && /opt/replaybox/bin/pip install --quiet --constraint constraints.txt --requirement needs.txt
COPY README.md LICENSE ./
COPY sandbox-image sandbox-image
COPY service service
RUN /opt/replaybox/bin/pip install --quiet --no-deps .

FROM python
RUN useradd --system --uid 7411 --home-dir /var/lib/replaybox replaybox \
    && install --directory --owner replaybox --mode 700 /var/lib/replaybox
COPY --from=build /opt/replaybox /opt/replaybox
ENV PATH=/opt/replaybox/bin:$PATH \
    REPLAYBOX_HOME=/var/lib/replaybox \
    REPLAYBOX_LISTEN=0.0.0.0:7411 \
    REPLAYBOX_METRICS_LISTEN=127.0.0.1:7412
USER replaybox
EXPOSE 7411
HEALTHCHECK --interval=10s --start-period=20s CMD \
    ["python3", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:7412/ready', timeout=5)"]
ENTRYPOINT ["replaybox"]
CMD ["serve"]
