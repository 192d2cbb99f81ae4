# A patch for every pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # A Service's variables could pass for FRAMELAKE_* options.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: framelake
          env:
            - {name: FRAMELAKE_LAKE, value: "s3://bucket/lake"}
            - {name: FRAMELAKE_CREDENTIALS, value: /etc/framelake/credentials}
            - {name: FRAMELAKE_LOG_FORMAT, value: json}
            # Long enough for a GPU node to be made, and to pull the image.
            - {name: FRAMELAKE_WAIT, value: 20m}
          envFrom:
            - secretRef: {name: storage}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: credentials, mountPath: /etc/framelake/credentials, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: credentials
          secret: {secretName: credentials, defaultMode: 0440}
        # Shuffle files, unpacked models and fetched camera files.
        - name: scratch
          emptyDir: {sizeLimit: 50Gi}
