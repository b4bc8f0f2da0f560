# Two Levee servers on one MinIO. From this folder:
#   LEVEE_PASSWORD=… STORE_PASSWORD=… docker compose up
# docs/cluster.md tells how to add workers.
x-environment: &environment
  LEVEE_PASSWORD: ${LEVEE_PASSWORD:?choose the password of the user levee}
  LEVEE_WAREHOUSE: s3://levee/warehouse
  AWS_ENDPOINT: http://store:9000
  AWS_ALLOW_HTTP: "true"
  AWS_ACCESS_KEY_ID: levee
  AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD:?choose a password of eight characters or more for the store}
  # A worker can do nothing that the store's password does not allow already.
  LEVEE_CLUSTER_SECRET: levee-cluster-${STORE_PASSWORD}
  LEVEE_CLUSTER_THRESHOLD_MB: ${LEVEE_CLUSTER_THRESHOLD_MB:-256}

x-levee: &levee
  environment:
    <<: *environment
    # The dot keeps the name from being looked up under the search domains of the host.
    LEVEE_CLUSTER_PEER: worker.:7432
  depends_on:
    store:
      condition: service_healthy
  restart: unless-stopped
  # Longer than the ten seconds that a server drains for.
  stop_grace_period: 15s
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
      RUN_IMAGE: ${RUN_IMAGE:-debian:bookworm-slim}

services:
  one:
    <<: *levee
    ports: ["${LEVEE_HOST:-127.0.0.1}:5432:5432"]

  two:
    <<: *levee
    ports: ["${LEVEE_HOST:-127.0.0.1}:5433:5432"]

  worker:
    <<: *levee
    profiles: [cluster]
    environment:
      <<: *environment
      LEVEE_CLUSTER_LISTEN: 0.0.0.0:7432

  store:
    image: ${STORE_IMAGE:-quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z}
    # A folder in MinIO's drive is a bucket.
    entrypoint: ["sh", "-c", "mkdir -p /data/levee && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: levee
      MINIO_ROOT_PASSWORD: ${STORE_PASSWORD}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    healthcheck:
      test: ["CMD", "curl", "--fail", "--silent", "http://127.0.0.1:9000/minio/health/cluster"]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: ["store:/data"]

volumes:
  store:
