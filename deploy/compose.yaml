# docker compose --file deploy/compose.yaml up --detach --wait
name: memhold

services:
  memhold:
    image: memhold:0.1.1
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      # Fit only for this machine's loopback and this project's network. docs/deploy.md adds TLS.
      MEMHOLD_ALLOW_PLAINTEXT: "true"
    ports:
      - "127.0.0.1:7411:7411"
    volumes:
      - data:/var/lib/memhold
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      core: 0
      nofile: 65536
    restart: unless-stopped
    stop_grace_period: 60s
    logging:
      driver: local

volumes:
  data:
