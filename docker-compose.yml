# One machine's stack. Choose a password first:
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" > .env
name: mesh-streamer

x-password: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}

x-streamer: &streamer
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 1m
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &environment
    PGPASSWORD: *password
    STREAMER_DATABASE_URL: postgresql://streamer@postgres/streamer
    STREAMER_KAFKA_BROKERS: kafka:19092
    STREAMER_HEALTH_HOST: 0.0.0.0
    STREAMER_HEALTH_PORT: 9410
  volumes:
    - state:/var/lib/streamer
    - kernels:/var/cache/streamer
  depends_on:
    kafka:
      condition: service_healthy
    postgres:
      condition: service_healthy
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9410/health')"]
    interval: 15s
    timeout: 10s
    start_period: 1m

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 1000
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 1m

  postgres:
    image: postgres:15
    restart: unless-stopped
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_USER: streamer
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, streamer]
      interval: 5s
      start_period: 30s

  learner:
    <<: *streamer
    command: [serve, learner]

  predictor:
    <<: *streamer
    command: [serve, predictor]
    volumes:
      - state:/var/lib/streamer:ro
      - kernels:/var/cache/streamer

  # Inside its container it listens on every address, so it needs a token:
  #   echo "API_TOKEN=$(openssl rand -hex 16)" >> .env
  api:
    <<: *streamer
    command: [serve, api, --host, 0.0.0.0]
    profiles: [api]
    ports: ["127.0.0.1:8000:8000"]
    environment:
      <<: *environment
      STREAMER_API_TOKEN: ${API_TOKEN:-}
    volumes:
      - state:/var/lib/streamer:ro
      - kernels:/var/cache/streamer

  # It downloads all of PubMed that the model has not learnt, so it runs only when asked.
  feed:
    <<: *streamer
    command: [serve, feed]
    profiles: [feed]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    profiles: [monitoring]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/healthy"]
      interval: 15s

volumes:
  kafka:
  kernels:
  postgres:
  prometheus:
  state:
