apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  # Runs may overlap safely, but would do the same work twice.
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 7
  jobTemplate: {}
---
# Never applied. It takes the patches in common/, and its spec then fills the jobTemplate above.
apiVersion: batch/v1
kind: Job
metadata:
  name: nightly
  annotations: {config.kubernetes.io/local-config: "true"}
spec:
  # 23 hours, so that it never holds up the next night's run. That one resumes its work.
  activeDeadlineSeconds: 82800
  template:
    metadata:
      labels: {app.kubernetes.io/component: nightly}
    spec:
      volumes:
        - name: job
          configMap: {name: nightly}
