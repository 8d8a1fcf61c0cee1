# One replaybox server, with TLS and tokens. docs/operations.md has the steps.
services:
  replaybox:
    image: ${SERVER_IMAGE:-replaybox-server}
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 60s
    ports:
      - "${PUBLISH:-127.0.0.1:7411}:7411"
      - "127.0.0.1:${METRICS_PORT:-7412}:7412"
    environment:
      REPLAYBOX_TLS_CERT: /etc/replaybox/tls/cert.pem
      REPLAYBOX_TLS_KEY: /etc/replaybox/tls/key.pem
      REPLAYBOX_METRICS_LISTEN: 0.0.0.0:7412
    volumes:
      - store:/var/lib/replaybox
      - ${TLS_DIR:-./tls}:/etc/replaybox/tls:ro
      # This is root on the host: see docs/operations.md.
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    group_add:
      - "${DOCKER_GID:?set it to the group of the Docker socket, stat -c %g /var/run/docker.sock}"
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges

volumes:
  store:
