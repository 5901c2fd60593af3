apiVersion: 1
providers:
  - name: histwatch
    type: file
    options:
      path: /etc/grafana/dashboards
