# For Prometheus's own configuration, not for kubectl. It needs the cluster's credentials at these paths.
scrape_configs:
  - job_name: framelake
    scrape_interval: 15s
    scheme: https
    tls_config:
      ca_file: /etc/prometheus/secrets/framelake/ca.crt
      cert_file: /etc/prometheus/secrets/framelake/tls.crt
      key_file: /etc/prometheus/secrets/framelake/tls.key
      server_name: framelake
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [framelake]}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: cluster, action: keep}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], target_label: component}
