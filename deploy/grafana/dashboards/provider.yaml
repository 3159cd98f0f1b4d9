apiVersion: 1
providers:
  - name: phrasebar
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
