# Applying this starts a relabel.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - relabel.yaml
  - ../../jobs
components:
  - ../common
configMapGenerator:
  - name: relabel
    # The replacements below fill in the job file.
    literals: [job.toml=]
  - name: locations
    files: [relabel.toml]
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
replacements:
  # The job file is ../../jobs/relabel.toml, with relabel.toml in place of all that comes before its first [[label]].
  - source: {kind: ConfigMap, name: jobs, fieldPath: "data.[relabel.toml]"}
    targets:
      - select: {kind: ConfigMap, name: relabel}
        fieldPaths: ["data.[job.toml]"]
  - source: {kind: ConfigMap, name: locations, fieldPath: "data.[relabel.toml]"}
    targets:
      - select: {kind: ConfigMap, name: relabel}
        fieldPaths: ["data.[job.toml]"]
        options: {delimiter: "\n[[label]]", index: 0}
