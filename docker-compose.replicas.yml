# Several API replicas behind nginx. docs/docker.md explains this stack.
name: afterlabel

services:
  proxy:
    # `resolve` in the configuration needs 1.27.3 or later.
    image: nginx:1.28-alpine
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    ports:
      - ${AFTERLABEL_PUBLISH:-127.0.0.1:8000}:8000
    depends_on:
      api:
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8000/readyz"]
      interval: 5s
    restart: unless-stopped
    stop_grace_period: 30s
    security_opt: ["no-new-privileges:true"]

  api:
    extends: {file: docker-compose.yml, service: api}
    ports: !reset []
    deploy:
      replicas: ${AFTERLABEL_REPLICAS:-3}

  redis:
    extends: {file: docker-compose.yml, service: redis}

volumes:
  redis-data:
