apiVersion: 1
datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 60s # apps export metrics once a minute, so a rate needs a window of several
  - name: Jaeger
    type: jaeger
    access: proxy
    url: http://jaeger:16686
