# The cluster and the nightly job. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - network.yaml
  - scheduler.yaml
  - executor.yaml
  - nightly.yaml
components:
  # - keda
  - common
configMapGenerator:
  - name: nightly
    files: [job.toml=nightly.toml]
replacements:
  - source: {kind: Job, name: nightly, fieldPath: spec}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.jobTemplate.spec]
        options: {create: true}
