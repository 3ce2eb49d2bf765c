apiVersion: 1
providers:
  - name: Headsmith
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
