# A patch for every Job, which brings the volume `job` with its job.toml.
apiVersion: batch/v1
kind: Job
metadata:
  name: any
spec:
  # A retry reuses all that was finished.
  backoffLimit: 4
  podFailurePolicy:
    rules:
      # 2: the command is wrong. 3: it ran to its end, and a file, a frame or a check failed.
      - action: FailJob
        onExitCodes: {operator: In, values: [2, 3]}
      # A preempted or evicted pod does not use up a retry.
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: framelake
          image: framelake-cpu
          command: [framelake, run, /etc/framelake/job/job.toml, --cluster=scheduler:50050, --format=json]
          volumeMounts:
            - {name: job, mountPath: /etc/framelake/job, readOnly: true}
          # Ingest, checks, tables and the report run in this pod.
          resources:
            requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 20Gi}
            limits: {cpu: "4", memory: 8Gi}
