# A whole cluster on one host: two servers, two workers and their stores. docs/operations.md has the
# steps, and says how to add workers on other hosts.
x-replaybox: &replaybox
  image: ${SERVER_IMAGE:-replaybox-cluster}
  restart: unless-stopped
  stop_grace_period: 60s
  environment:
    REPLAYBOX_DATABASE_URL: postgresql://replaybox:${POSTGRES_PASSWORD:?set it in .env}@postgres/replaybox
    REPLAYBOX_BLOBS_URL: s3://replaybox
    REPLAYBOX_BLOBS_ENDPOINT: http://s3:8333
    REPLAYBOX_TEMPORAL: temporal:7233
    AWS_ACCESS_KEY_ID: replaybox
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in .env}
    REPLAYBOX_TLS_CERT: /etc/replaybox/tls/cert.pem
    REPLAYBOX_TLS_KEY: /etc/replaybox/tls/key.pem
    REPLAYBOX_METRICS_LISTEN: 0.0.0.0:7412
  depends_on:
    postgres: {condition: service_healthy}
    s3: {condition: service_healthy}
    temporal: {condition: service_healthy}
  group_add:
    - "${DOCKER_GID:?set it to the group of the Docker socket, stat -c %g /var/run/docker.sock}"
  read_only: true
  tmpfs:
    - /tmp
  cap_drop:
    - ALL
  security_opt:
    - no-new-privileges

# This is root on the host: see docs/operations.md.
x-socket: &socket ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

x-patience: &patience
  interval: 5s
  retries: 24

services:
  server:
    <<: *replaybox
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        EXTRAS: cluster
    scale: 2
    ports:
      - "${PUBLISH:-127.0.0.1:7411-7412}:7411"
    volumes:
      - /var/lib/replaybox # scratch space only
      - ${TLS_DIR:-./tls}:/etc/replaybox/tls:ro
      - *socket

  worker:
    <<: *replaybox
    command: worker
    scale: 2
    volumes:
      - /var/lib/replaybox
      - *socket

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: replaybox
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      <<: *patience
      test: pg_isready --host 127.0.0.1 --username replaybox

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only S3 asks for a key, so the other ports stay on loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -master.volumeSizeLimitMB=1024 -volume.max=0
    environment:
      AWS_ACCESS_KEY_ID: replaybox
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET}
    volumes:
      - s3:/data
    healthcheck:
      <<: *patience
      # Also makes the bucket, the first time.
      test: >-
        echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -q replaybox ||
        { echo s3.bucket.create -name replaybox | weed shell -master=127.0.0.1:9333; exit 1; }

  # Temporal's one-process server. It keeps nothing on disk, and need not: workflows are started
  # again from PostgreSQL.
  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command: server start-dev --headless --ip 0.0.0.0
    healthcheck:
      <<: *patience
      test: temporal operator namespace describe --namespace default

volumes:
  postgres:
  s3:
