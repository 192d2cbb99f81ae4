# The rest of it is in ../common.
apiVersion: batch/v1
kind: Job
metadata:
  name: relabel
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/component: relabel}
    spec:
      volumes:
        - name: job
          configMap: {name: relabel}
