# The whole system on one machine. docs/operators.md says how to start it.
name: headsmith

x-service: &service
  restart: unless-stopped
  stop_grace_period: 45s
  security_opt: [no-new-privileges:true]
  cap_drop: [ALL]

x-settings: &settings
  HEADSMITH_HOST: 0.0.0.0
  HEADSMITH_TOKEN: ${HEADSMITH_TOKEN:?Set it to a long random secret}
  HEADSMITH_KAFKA: kafka:29092
  HEADSMITH_EVENT_FOLDER: /outbox

x-database: &database
  HEADSMITH_DATABASE: postgresql://headsmith@postgres/headsmith
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random secret}

x-health: &health
  test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/healthz')"]
  interval: 10s
  start_period: 30m # The first start downloads and quantises the models.

services:
  generator:
    <<: *service
    image: headsmith-generator
    build:
      context: ..
      dockerfile: deploy/images/Dockerfile
      args: {SERVICE: generator, TORCH: cpu}
    command: [headsmith, serve, generator, --publish-text]
    environment: *settings
    ports: [127.0.0.1:50051:50051, 127.0.0.1:8080:8080]
    volumes: [data:/data, outbox:/outbox]
    healthcheck: *health

  evaluator:
    <<: *service
    image: headsmith-evaluator
    build:
      context: ..
      dockerfile: deploy/images/Dockerfile
      args: {SERVICE: evaluator}
    command: [headsmith, serve, evaluator, --http-port=8080, --generator=generator:50051]
    environment:
      <<: [*settings, *database]
    ports: [127.0.0.1:50052:50052, 127.0.0.1:8081:8080]
    volumes:
      - data:/data # The model store and retrains' files, from which a deletion erases.
      - outbox:/outbox # To erase a deleted article's waiting events.
    healthcheck: *health
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  ray: # Ray runs any code that it is sent, so it listens only within its container.
    <<: *service
    image: headsmith-trainer
    build:
      context: ..
      dockerfile: deploy/images/Dockerfile
      args: {SERVICE: trainer, TORCH: cpu}
    command: [ray, start, --head, --block, --port=6379, --node-ip-address=127.0.0.1, --include-dashboard=false]
    environment:
      <<: *database
      HEADSMITH_EVENT_FOLDER: /outbox # For `headsmith events delete`.
      HEADSMITH_LEARN: choose # Ray is used only with `--learn write`.
      HEADSMITH_RAY_ADDRESS: 127.0.0.1:6379
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set it to a long random secret}
      RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0"
      GLOO_SOCKET_IFNAME: lo
    shm_size: 4gb
    volumes: [data:/data, outbox:/outbox, "${ARCHIVE:-archive}:/archive:ro"]

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:29092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:29092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: [127.0.0.1:9092:9092]
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, kafka:29092, --list]
      interval: 30s
      timeout: 20s
      start_period: 1m

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: headsmith
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random secret}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=headsmith]
      interval: 5s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set it to a long random secret}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: [127.0.0.1:3000:3000]
    volumes:
      - ./monitoring/grafana:/etc/grafana/provisioning:ro
      - grafana:/var/lib/grafana

volumes:
  archive:
  data:
  grafana:
  kafka:
  outbox:
  postgres:
  prometheus:
