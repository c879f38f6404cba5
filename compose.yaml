# Bot, database and one runner on one GPU machine. docs/hosting.md has the steps, and the contents of .env.
services:
  database:
    image: ${POSTGRES_IMAGE:-postgres:16}
    restart: unless-stopped
    environment:
      POSTGRES_USER: perfbot
      POSTGRES_PASSWORD: ${BOT_DB_PASSWORD:?set it in .env}
      RUNNER_DB_PASSWORD: ${RUNNER_DB_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
      - ./docs/runner-role.sql:/docker-entrypoint-initdb.d/runner-role.sql:ro
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, perfbot]
      interval: 5s

  bot:
    build: { context: ., target: bot, args: [BASE] }
    image: perfbot
    restart: unless-stopped
    environment:
      PERFBOT_CONFIG: /etc/perfbot.toml
      PERFBOT_DATABASE_URL: postgresql://perfbot:${BOT_DB_PASSWORD}@database/perfbot
    volumes:
      - ./perfbot.toml:/etc/perfbot.toml:ro
      - bot:/data
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      database: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 5s

  # Only builds the image that repros run in.
  image:
    build: { context: ., target: runner, args: [BASE, TORCH, TORCH_INDEX] }
    image: perfbot-runner
    command: ["true"]

  runner:
    image: perfbot
    pull_policy: never
    restart: unless-stopped
    command: [runner, --name, gpu0, --label, "${RUNNER_LABEL:-gpu}"]
    user: root # for the engine's socket; repros run as nobody, without it
    stop_grace_period: 11m
    environment:
      PERFBOT_DATABASE_URL: postgresql://perfbot_runner:${RUNNER_DB_PASSWORD}@database/perfbot
      PERFBOT_CONFIG: /etc/perfbot.toml
      PERFBOT_HOST_DATA_DIR: ${DATA_DIR:-/var/lib/perfbot}
      PERFBOT_GIT_TOKEN: ${GIT_READ_TOKEN:-}
    volumes:
      # The runner has a settings file of its own, so that it never sees the App's key.
      - { type: bind, source: ./runner.toml, target: /etc/perfbot.toml, read_only: true }
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ${DATA_DIR:-/var/lib/perfbot}:/data
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu, utility] }]
    depends_on:
      bot: { condition: service_healthy }
      image: { condition: service_completed_successfully }

volumes:
  database:
  bot:
