# Start:               docker compose up --detach --wait
# Read the API key:    docker compose exec service kithrec key
# Load the demo data:  docker compose exec service kithrec demo --load
name: kithrec

x-kithrec: &kithrec
  build: &without-torch
    context: .
    args:
      EXTRAS: s3
  init: true
  environment:
    KITHREC_DATABASE_URL: postgresql://kithrec@database:5432/kithrec
    PGPASSFILE: /secrets/pgpass
    # Optional, from the shell or an .env file.
    KITHREC_API_KEY: ${KITHREC_API_KEY:-}
    KITHREC_READ_KEY: ${KITHREC_READ_KEY:-}
    KITHREC_SCHEDULE: ${KITHREC_SCHEDULE:-}
    KITHREC_KEEP_MODELS: ${KITHREC_KEEP_MODELS:-}
    KITHREC_RATING_SCALE: ${KITHREC_RATING_SCALE:-}
    KITHREC_BLEND: ${KITHREC_BLEND:-}
  volumes:
    - models:/data
    - secrets:/secrets:ro
  logging: &logging
    driver: local # rotates, unlike the default

services:
  secrets:
    build: *without-torch
    network_mode: none
    volumes:
      - secrets:/secrets
    command:
      - sh
      - -ec
      - |
        umask 077
        test -s /secrets/password || python -c 'import secrets; print(secrets.token_hex(24))' > /secrets/password
        test -s /secrets/pgpass || echo "*:*:*:kithrec:$$(cat /secrets/password)" > /secrets/pgpass

  database:
    image: postgres:15
    restart: unless-stopped
    depends_on:
      secrets:
        condition: service_completed_successfully
    environment:
      POSTGRES_USER: kithrec
      POSTGRES_DB: kithrec
      POSTGRES_PASSWORD_FILE: /secrets/password
    volumes:
      - database:/var/lib/postgresql/data
      - secrets:/secrets:ro
    shm_size: 256mb
    logging: *logging
    healthcheck:
      # Over TCP: the server that sets up a new volume listens only on a socket, and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, kithrec]
      interval: 5s
      start_period: 2m

  migrate: # the schema, and the models in the `models` volume
    <<: *kithrec
    command: [kithrec, migrate]
    depends_on:
      database:
        condition: service_healthy

  service:
    <<: *kithrec
    command: [kithrec, serve, --host, 0.0.0.0, --port, "8000", --workers, "${KITHREC_WORKERS:-2}"]
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - ${KITHREC_PUBLISH:-127.0.0.1:8000}:8000
    depends_on: &migrated
      migrate: # the schema, and the models in the `models` volume
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 3m

  scheduler:
    <<: *kithrec
    build: . # with torch
    command: [kithrec, schedule]
    restart: unless-stopped
    depends_on: *migrated

volumes:
  database:
  models:
  secrets:
