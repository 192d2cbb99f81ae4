# Applying this starts a relabel.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - relabel.yaml
components:
  - ../common
configMapGenerator:
  - name: relabel
    files: [job.toml=relabel.toml]
