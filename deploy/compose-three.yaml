# Three daemons on PostgreSQL, behind one address. It needs two secrets in .env: see docs/deploy.md.
name: memhold-three

x-service: &service
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local

x-settings: &settings
  # No TLS, here or to the database: fit only for this machine's loopback and this project's network.
  MEMHOLD_ALLOW_PLAINTEXT: "true"
  MEMHOLD_POSTGRES: postgres://memhold@postgres:5432/postgres?sslmode=disable
  PGPASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
  MEMHOLD_TOKEN: ${ADMIN_TOKEN:?put it in deploy/.env}

x-daemon: &daemon
  <<: *service
  image: memhold:0.1.1
  pull_policy: never
  # Whichever daemon is first gives the new log the token in its folder.
  entrypoint:
    - sh
    - -ec
    - umask 077; mkdir -p "$$MEMHOLD_DATA"; printenv MEMHOLD_TOKEN >"$$MEMHOLD_DATA/admin.token"; exec memhold serve
  depends_on:
    postgres: { condition: service_healthy }
  read_only: true
  ulimits:
    core: 0
    nofile: 65536
  stop_grace_period: 60s

services:
  postgres:
    <<: *service
    image: postgres:15-bookworm
    user: postgres
    environment:
      POSTGRES_USER: memhold
      POSTGRES_DB: postgres
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server that sets up a new volume does not answer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, memhold, --dbname, postgres]
      interval: 2s
      start_period: 5m

  memhold-1:
    <<: *daemon
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      <<: *settings
      MEMHOLD_ADVERTISE: http://memhold-1:7411
    volumes:
      - data-1:/var/lib/memhold

  memhold-2:
    <<: *daemon
    environment:
      <<: *settings
      MEMHOLD_ADVERTISE: http://memhold-2:7411
    volumes:
      - data-2:/var/lib/memhold

  memhold-3:
    <<: *daemon
    environment:
      <<: *settings
      MEMHOLD_ADVERTISE: http://memhold-3:7411
    volumes:
      - data-3:/var/lib/memhold

  balancer:
    <<: *service
    image: haproxy:2.6
    depends_on: [memhold-1, memhold-2, memhold-3]
    ports:
      - "127.0.0.1:7411:7411"
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    read_only: true
    ulimits:
      nofile: 65536
    # The image's own signal would wait for every watch to end.
    stop_signal: SIGTERM

volumes:
  postgres:
  # These only spare a daemon the rebuilding of its tables.
  data-1:
  data-2:
  data-3:
