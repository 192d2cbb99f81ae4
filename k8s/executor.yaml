apiVersion: apps/v1
kind: Deployment
metadata:
  name: executor
spec:
  # With no `replicas` it starts with one, and applying it again does not undo `kubectl scale` or KEDA.
  # A rolling update would mix two versions, and wait for a spare GPU.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: executor}
  template:
    metadata:
      labels: {app.kubernetes.io/component: executor}
    spec:
      # On SIGTERM it finishes the segments in hand.
      terminationGracePeriodSeconds: 600
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: framelake
          image: framelake-gpu
          command:
            - framelake
            - executor
            - --device=cuda
            - --scheduler=scheduler:50050
            - --bind=0.0.0.0
            - --port=50051
            - --advertise=$(POD_IP)
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: cluster, containerPort: 50051}
          # It listens only once the GPU has run a trial model.
          startupProbe:
            exec: {command: [framelake, probe, "127.0.0.1:50051"]}
            timeoutSeconds: 10
            failureThreshold: 30
          livenessProbe:
            exec: {command: [framelake, probe, "127.0.0.1:50051"]}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            exec: {command: [framelake, probe, "127.0.0.1:50051", --ready]}
            timeoutSeconds: 10
          # These are estimates, since no real GPU has run this pod.
          resources:
            requests: {cpu: "3", memory: 8Gi, ephemeral-storage: 10Gi}
            limits: {cpu: "4", memory: 12Gi, nvidia.com/gpu: 1}
