apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  selector: {app.kubernetes.io/component: scheduler}
  ports:
    - port: 50050
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  # Two schedulers would divide the executors between them, even during an update.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/component: scheduler}
    spec:
      containers:
        - name: framelake
          image: framelake-cpu
          command: [framelake, scheduler, --bind=0.0.0.0, --port=50050]
          ports:
            - {name: cluster, containerPort: 50050}
          # The kubelet's own gRPC and HTTP probes cannot present a certificate.
          livenessProbe:
            exec: {command: [framelake, probe, "127.0.0.1:50050"]}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            exec: {command: [framelake, probe, "127.0.0.1:50050", --ready]}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 4Gi}
