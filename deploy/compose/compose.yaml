# Fill in emas.yaml, put the three variables in .env, and run `docker compose up`.
# Admin commands: docker compose exec emas emas users list
services:
  emas:
    build: {context: ../.., dockerfile: deploy/container/Dockerfile}
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      EMAS_MASTER_KEY: ${EMAS_MASTER_KEY:?make one with openssl rand -base64 32}
      REDIS_PASSWORD: ${REDIS_PASSWORD:?make one with openssl rand -hex 32}
      CORP_CLIENT_SECRET: ${CORP_CLIENT_SECRET:?copy it from the identity provider}
    ports: ["127.0.0.1:8443:8443"] # for a proxy that ends TLS
    volumes:
      - ./emas.yaml:/etc/emas/emas.yaml:ro
      - emas:/var/lib/emas
    depends_on:
      redis: {condition: service_healthy}
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory, 1gb, --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck: {test: "redis-cli ping | grep -q PONG", interval: 2s, retries: 60}
    volumes: ["redis:/data"]
volumes:
  emas:
  redis:
