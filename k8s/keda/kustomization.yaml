# Scales the executors with the work. It needs KEDA, and a Prometheus that has ../prometheus.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaling.yaml
