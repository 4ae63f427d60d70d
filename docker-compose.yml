# Joinery on ClickHouse, Kafka and Valkey, on one machine. docs/scaling.md says how to fill .env, and what is not redundant.
name: joinery

x-joinery: &joinery
  build: .
  image: joinery:local
  restart: unless-stopped
  init: true
  stop_grace_period: 30s
  environment:
    CLICKHOUSE_URL: http://joinery:${CLICKHOUSE_PASSWORD:?set it in .env}@clickhouse:8123/joinery
    KAFKA_BROKERS: kafka:9092
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@valkey:6379
    JOINERY_SECRET: ${JOINERY_SECRET:?set it in .env}
    JOINERY_CLIENT_KEY: ${JOINERY_CLIENT_KEY:?set it in .env}
    JOINERY_SERVER_KEY: ${JOINERY_SERVER_KEY:?set it in .env}
    JOINERY_READER_KEY: ${JOINERY_READER_KEY:?set it in .env}
    JOINERY_ADMIN_KEY: ${JOINERY_ADMIN_KEY:?set it in .env}
  # For the variables that alert receivers name.
  env_file: .env
  configs:
    - { source: joinery, target: /data/joinery.yaml }
  depends_on:
    clickhouse: { condition: service_healthy }
    kafka: { condition: service_healthy }
    valkey: { condition: service_healthy }

services:
  collector:
    <<: *joinery
    command: serve --host 0.0.0.0 --role collector
    ports: ["127.0.0.1:7340:7340"]
  api:
    <<: *joinery
    command: serve --host 0.0.0.0 --role api
    ports: ["127.0.0.1:7341:7340"]
  sink:
    <<: *joinery
    command: serve --host 0.0.0.0 --role sink
    deploy: { replicas: 2 }
  jobs:
    <<: *joinery
    command: serve --host 0.0.0.0 --role jobs
    deploy: { replicas: 2 }

  clickhouse:
    image: clickhouse/clickhouse-server:26.7.2
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: joinery
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env}
    ulimits: { nofile: 262144 }
    volumes: [clickhouse:/var/lib/clickhouse]
    healthcheck:
      # By its name, since on its first start it listens on loopback before it is ready.
      test: wget --quiet --spider http://clickhouse:8123/ping
      interval: 5s
      retries: 30

  # It has no password, so it publishes no port.
  kafka:
    image: apache/kafka:4.2.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With one broker there is no replica to outlive a power cut, so each write is flushed.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server kafka:9092
      interval: 15s
      timeout: 15s
      retries: 10

  # It keeps nothing on disk, since the online features are loaded again from ClickHouse.
  valkey:
    image: valkey/valkey:8.1.3
    restart: unless-stopped
    command: [valkey-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 5s

configs:
  joinery: { file: ./joinery.yaml }

volumes:
  clickhouse:
  kafka:
