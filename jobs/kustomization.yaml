# Offers these job files to ../k8s, since kustomize reads no plain file outside a kustomization's own folder.
# The ConfigMap is only a source for replacements, and is never applied.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: jobs
    files: [nightly.toml, relabel.toml]
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
