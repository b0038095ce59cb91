# Settings go in a file named .env beside this one: see docs/operating.md.
name: newsjury

x-newsjury: &newsjury
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local
  environment:
    DATABASE_URL: postgresql://newsjury@postgres/newsjury
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?put a long random POSTGRES_PASSWORD in .env}
    REDIS_URL: redis://redis:6379/0
    NEWSJURY_URL: ${NEWSJURY_DOMAIN:+https://${NEWSJURY_DOMAIN}}
    NEWSJURY_HSTS: ${NEWSJURY_HSTS:-}
    NEWSJURY_MAIL: ${NEWSJURY_MAIL:-}
    NEWSJURY_MAIL_FROM: ${NEWSJURY_MAIL_FROM:-}
    NEWSJURY_LOG_LEVEL: ${NEWSJURY_LOG_LEVEL:-}
    NEWSJURY_CONTACT: ${NEWSJURY_CONTACT:-}
    NEWSJURY_PRIVATE_FEEDS: ${NEWSJURY_PRIVATE_FEEDS:-}
    NEWSJURY_LLM_PROVIDERS: ${NEWSJURY_LLM_PROVIDERS:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    ANTHROPIC_BASE_URL: ${ANTHROPIC_BASE_URL:-}
    OMP_NUM_THREADS: "1"

x-worker: &worker
  <<: *newsjury
  volumes: ["cache:/cache"]
  # The site goes first, so that the backup from before an upgrade lands in its volume.
  depends_on:
    web: {condition: service_healthy}
  healthcheck:
    # Each heartbeat that reaches the database touches a file there.
    test: ["CMD-SHELL", "find $$NEWSJURY_HOME/running -type f -mmin -1 | grep -q ."]
    interval: 15s
    start_period: 1m

services:
  web:
    <<: *newsjury
    command: [newsjury, web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data", "cache:/cache"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 5s
      timeout: 10s
      start_period: 10m

  worker-short:
    <<: *worker
    command: [newsjury, worker, --queues, short]

  worker-live:
    <<: *worker
    command: [newsjury, worker, --queues, live]

  worker-files:
    <<: *worker
    command: [newsjury, worker, --queues, files]

  worker-long:
    <<: *worker
    command: [newsjury, worker, --queues, long]
    deploy:
      replicas: ${NEWSJURY_WORKERS:-2}

  scheduler:
    <<: *worker
    command: [newsjury, scheduler]

  postgres:
    image: postgres:15
    restart: unless-stopped
    logging: *logging
    shm_size: 1gb
    command: [postgres, -c, shared_buffers=512MB, -c, max_connections=200, -c, max_wal_size=4GB]
    environment:
      POSTGRES_USER: newsjury
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, newsjury]
      interval: 5s
      start_period: 1m

  redis:
    image: redis:7
    restart: unless-stopped
    logging: *logging
    # It carries only wake-ups, so it keeps nothing on disk.
    command: [redis-server, --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  https:
    image: caddy:2
    profiles: [https]
    restart: unless-stopped
    logging: *logging
    command: [caddy, reverse-proxy, --from, "${NEWSJURY_DOMAIN:-}", --to, "web:8000"]
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "443"]
      interval: 15s

volumes:
  cache:
  certificates:
  data:
  postgres:
