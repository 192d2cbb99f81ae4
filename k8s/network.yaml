# Executors and jobs call the scheduler, and fetch results straight from every executor.
# Traffic out is not limited, since the address of the store is not known here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: framelake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: framelake}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: framelake}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
          podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
      ports:
        - port: 50050
        - port: 50051
