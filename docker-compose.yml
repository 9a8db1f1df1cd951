# docker compose --profile demo up
#     The emulator in place of Vertex AI. The key is "demo".
# GATEWAY_API_KEYS=KEY GOOGLE_CLOUD_PROJECT=ID HOST_UID=$(id -u) docker compose up
#     Vertex AI, with your Application Default Credentials.
name: vertex-gateway

x-gateway: &gateway
  build: .
  image: vertex-gateway:0.2.0
  ports: ["127.0.0.1:8080:8080"]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 35s # The drain's 25 s, and time to close.

services:
  gateway:
    <<: *gateway
    profiles: ["", vertex] # The empty one is active when no other is asked for.
    restart: unless-stopped
    user: "${HOST_UID:-1000}" # Only its owner can read the credentials file.
    environment:
      GATEWAY_API_KEYS:
      GOOGLE_CLOUD_PROJECT:
      GOOGLE_CLOUD_LOCATION:
      GOOGLE_APPLICATION_CREDENTIALS: /run/secrets/google
      GATEWAY_STORE: redis://valkey:6379
      GATEWAY_FILES_URL: /var/tmp/files
    volumes: ["files:/var/tmp"] # A new volume gets this folder's mode, which lets any HOST_UID write.
    secrets: [google]
    depends_on:
      valkey: {condition: service_healthy}

  demo:
    <<: *gateway
    profiles: [demo]
    command: [serve, --host, 0.0.0.0, --demo]
    environment:
      GATEWAY_API_KEYS: demo
    networks:
      default: {aliases: [gateway]}

  valkey:
    image: valkey/valkey:8.1-alpine
    profiles: ["", vertex]
    restart: unless-stopped
    command: [valkey-server, --appendonly, "yes"]
    volumes: ["valkey:/data"]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./config/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/vertex-gateway.json
    volumes:
      - ./config/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./config/grafana/dashboards:/etc/grafana/dashboards:ro

secrets:
  google:
    file: ${GOOGLE_APPLICATION_CREDENTIALS:-~/.config/gcloud/application_default_credentials.json}

volumes:
  files:
  valkey:
  prometheus:
