# The cluster and the nightly job. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - network.yaml
  - scheduler.yaml
  - executor.yaml
  - nightly.yaml
  - ../jobs
components:
  # - keda
  # - no-gpu
  - common
configMapGenerator:
  - name: nightly
    # The replacements below fill in the job file.
    literals: [job.toml=]
  - name: locations
    files: [nightly.toml]
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
replacements:
  # The job file is ../jobs/nightly.toml, with nightly.toml in place of all that comes before its first [[label]].
  - source: {kind: ConfigMap, name: jobs, fieldPath: "data.[nightly.toml]"}
    targets:
      - select: {kind: ConfigMap, name: nightly}
        fieldPaths: ["data.[job.toml]"]
  - source: {kind: ConfigMap, name: locations, fieldPath: "data.[nightly.toml]"}
    targets:
      - select: {kind: ConfigMap, name: nightly}
        fieldPaths: ["data.[job.toml]"]
        options: {delimiter: "\n[[label]]", index: 0}
  - source: {kind: Job, name: nightly, fieldPath: spec}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.jobTemplate.spec]
        options: {create: true}
