# Takes OTLP from the apps, passes the spans to Jaeger, and offers the metrics to Prometheus.
# It listens on every interface of its container; compose.yml publishes it on loopback only.
receivers:
  otlp:
    protocols:
      http:
        endpoint: 0.0.0.0:4318

exporters:
  otlp_http/jaeger:
    endpoint: http://jaeger:4318
  prometheus:
    endpoint: 0.0.0.0:8889
    metric_expiration: 150s # so that the gauges of an ended conversation or worker go away soon

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_http/jaeger]
    metrics:
      receivers: [otlp]
      exporters: [prometheus]
