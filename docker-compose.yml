# A Ray cluster and MLflow on one machine. See docs/clusters.md.
#
#   python deploy/make_env.py && docker compose up --build --wait

name: cptree

x-service: &service
  image: cptree-search:local
  pull_policy: never # The image is built here, by the head's entry.
  init: true
  restart: unless-stopped

x-health: &health
  interval: 30s
  timeout: 25s
  retries: 3
  start_period: 3m
  start_interval: 3s

x-quiet: &quiet
  DO_NOT_TRACK: "1"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  RAY_USAGE_STATS_ENABLED: "0"
  RAY_USAGE_STATS_REPORT_URL: "disabled:"

x-ray: &ray
  <<: *quiet
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run python deploy/make_env.py}

x-worker: &worker
  <<: *service
  environment: *ray
  shm_size: 2gb
  depends_on:
    head: { condition: service_healthy, restart: true }
  healthcheck:
    <<: *health
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.urlopen('http://127.0.0.1:52365/api/local_raylet_healthz')

services:
  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python deploy/make_env.py}
      PGPASSWORD: ${POSTGRES_PASSWORD:?run python deploy/make_env.py}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      test: [CMD, psql, --host=postgres, --username=mlflow, --dbname=mlflow, --command=SELECT 1]

  mlflow:
    <<: *service
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --serve-artifacts
      - --artifacts-destination=/srv/cptree/artifacts
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      <<: *quiet
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      # Not in the URI, which process lists and logs would show.
      PGPASSWORD: ${POSTGRES_PASSWORD:?run python deploy/make_env.py}
    ports:
      - 127.0.0.1:${CPTREE_MLFLOW_PORT:-5000}:5000
    volumes:
      - artifacts:/srv/cptree/artifacts
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      # /health answers even when the database is down or this host name is refused.
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://mlflow:5000/api/2.0/mlflow/experiments/search?max_results=1')

  head:
    <<: *service
    build: .
    pull_policy: build
    command:
      - ray
      - start
      - --head
      - --block
      - --port=6379
      - --dashboard-host=0.0.0.0
      - --num-cpus=0
      - --object-store-memory=1500000000
    environment:
      <<: *ray
      CPTREE_STUDIES: /srv/cptree/studies
      CPTREE_CACHE: /srv/cptree/cache
      HF_HOME: /srv/cptree/cache/huggingface
    shm_size: 2gb
    ports:
      - 127.0.0.1:${CPTREE_RAY_PORT:-8265}:8265
    volumes:
      - studies:/srv/cptree/studies
      - cache:/srv/cptree/cache
    depends_on:
      mlflow: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, cptree, submit, "--address=http://127.0.0.1:8265", --list]

  worker:
    <<: *worker
    command:
      - ray
      - start
      - --block
      - --address=head:6379
      - --num-cpus=${CPTREE_WORKER_CPUS:-2}
      - --object-store-memory=1500000000
    deploy:
      replicas: ${CPTREE_WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command:
      - ray
      - start
      - --block
      - --address=head:6379
      - --object-store-memory=1500000000
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }

volumes:
  database:
  artifacts:
  studies:
  cache:
