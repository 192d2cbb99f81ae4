apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: executor
spec:
  scaleTargetRef: {name: executor}
  minReplicaCount: 0
  maxReplicaCount: 8
  pollingInterval: 15
  # Keeps an executor between the steps of a job.
  cooldownPeriod: 600
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: max(framelake_pending_segments{namespace="framelake"})
        # Segments for each executor.
        threshold: "50"
        # A scheduler that is not scraped must not pass for one with no work.
        ignoreNullValues: "false"
