# The service set-up. `make up` writes the secrets to .env and starts it. See docs/deployment.md.
name: fce

x-fce: &fce
  image: fce:local
  build: {context: ., dockerfile: infra/Dockerfile}
  init: true
  restart: unless-stopped

x-stores: &stores
  FCE_DATABASE_URL: postgresql://fce:${POSTGRES_PASSWORD:?run make up}@postgres:5432/fce
  FCE_S3_ENDPOINT: http://objects:9000
  FCE_S3_ACCESS_KEY: ${S3_ACCESS_KEY:?run make up}
  FCE_S3_SECRET_KEY: ${S3_SECRET_KEY:?run make up}
  FCE_S3_BUCKET: fce

x-prefect: &prefect
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?run make up}
  FCE_PREFECT_UI_URL: http://127.0.0.1:4200
  FCE_DASHBOARD_URL: http://127.0.0.1:8501

x-worker: &worker
  <<: *fce
  command: [fce, worker]
  environment:
    <<: [*stores, *prefect]
    FCE_DEVICE_LOCKS: /home/fce/locks
    HF_TOKEN: ${HF_TOKEN:-}
  volumes:
    - worker-cache:/home/fce/.fce
    - model-cache:/home/fce/.cache
    - device-locks:/home/fce/locks
    - ${FCE_DATA:-./data}:/data:ro
  stop_grace_period: 45s
  healthcheck:
    test: [CMD, fce, doctor, --only, prefect]
    interval: 2m
    timeout: 30s
    start_period: 1m
  depends_on:
    deploy: {condition: service_completed_successfully}
    objects: {condition: service_healthy}

services:
  postgres:
    image: postgres:17.6-bookworm
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: fce
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./infra/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    healthcheck:
      # Over TCP, since the server that runs the first scripts listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fce]
      interval: 5s
      retries: 20

  objects:
    image: pgsty/silo:RELEASE.2026-11-12T00-00-00Z
    restart: unless-stopped
    command: [server, /data, --address, "0.0.0.0:9000"]
    environment:
      MINIO_ROOT_USER: ${S3_ACCESS_KEY:?run make up}
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY:?run make up}
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
      MINIO_BROWSER: "off"
      HOME: /data
    user: "10001:10001"
    volumes: ["objects:/data"]
    ports: ["127.0.0.1:${S3_PORT:-9000}:9000"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/live"]
      interval: 5s
      retries: 20
    depends_on:
      volumes: {condition: service_completed_successfully}

  # A new volume takes its owner from the first image that mounts it, and ours is not root.
  volumes:
    <<: *fce
    restart: "no"
    command: [touch, /data/.owned]
    volumes: ["objects:/data"]

  prefect:
    <<: *fce
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://fce:${POSTGRES_PASSWORD:?run make up}@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?run make up}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/fce/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      DO_NOT_TRACK: "1"
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 5s
      retries: 40
    depends_on:
      postgres: {condition: service_healthy}

  deploy:
    <<: *fce
    restart: "no"
    command: [fce, deploy]
    environment: *prefect
    depends_on:
      prefect: {condition: service_healthy}

  worker: *worker

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    shm_size: 2gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  dashboard:
    <<: *fce
    command: [fce, dashboard, --host, 0.0.0.0, --port, "8501"]
    environment:
      <<: [*stores, *prefect]
      FCE_DASHBOARD_PASSWORD: ${DASHBOARD_PASSWORD:?run make up}
    ports: ["127.0.0.1:8501:8501"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8501/_stcore/health').raise_for_status()"]
      interval: 10s
      retries: 12
    depends_on:
      postgres: {condition: service_healthy}
      objects: {condition: service_healthy}

volumes:
  postgres:
  objects:
  worker-cache:
  model-cache:
  device-locks:
