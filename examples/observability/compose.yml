# docker compose up, then run the app with OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318.
# For one machine: nothing asks for a password, so every port is on loopback.
name: histwatch

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.160.0
    command: [--config=/etc/collector.yml]
    volumes:
      - ./collector.yml:/etc/collector.yml:ro
    ports:
      - 127.0.0.1:4318:4318
    depends_on: [jaeger]

  valkey: # for HISTWATCH_STORE=redis://127.0.0.1:6379. It is a cache, so nothing is saved to disk.
    image: valkey/valkey:8.1
    command: [valkey-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-lru]
    ports:
      - 127.0.0.1:6379:6379

  jaeger:
    image: jaegertracing/jaeger:2.20.0
    ports:
      - 127.0.0.1:16686:16686

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/histwatch.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/histwatch.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/histwatch.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/histwatch.json:ro
    ports:
      - 127.0.0.1:3000:3000
