# The slow layer, tagged on its own so that a change to the agent rebuilds in seconds.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

COPY clock.c /tmp/
RUN printf '%s\n' force-unsafe-io 'path-exclude=/usr/share/man/*' \
        'path-exclude=/usr/share/doc/*' 'path-include=/usr/share/doc/*/copyright' \
        'path-exclude=/usr/share/locale/*' > /etc/dpkg/dpkg.cfg.d/replaybox \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bash bc bzip2 file gawk git git-filter-repo jq make nodejs patch perl \
        procps python-is-python3 python3 ripgrep rsync tree tzdata unzip xxd xz-utils zip zsh \
        gcc libc6-dev \
    && gcc -O2 -Wall -shared -fPIC -o /usr/local/lib/replaybox-clock.so /tmp/clock.c \
    && apt-get purge --yes --auto-remove gcc libc6-dev \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /tmp/clock.c
