# docs/docker.md explains this stack.
name: afterlabel

services:
  api:
    build: .
    command: [serve, --workers, "2"]
    environment:
      AFTERLABEL_STORE: redis://redis:6379
      AFTERLABEL_API_KEY: ${AFTERLABEL_API_KEY:?set it to a long random secret, such as the output of openssl rand -hex 32}
    ports:
      - ${AFTERLABEL_PUBLISH:-127.0.0.1:8000}:8000
    depends_on:
      redis:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  redis:
    image: redis:7.4-alpine
    # An acknowledged label survives a crash only with all three settings.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes:
      - redis-data:/data
    healthcheck:
      # With -e the check also fails while Redis is still loading its data.
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 5m
    restart: unless-stopped

volumes:
  redis-data:
