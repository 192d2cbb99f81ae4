# Runs the executors on the CPU. This is a component, since kustomize allows no overlay inside its own base.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: executor.yaml
    target: {kind: Deployment, name: executor}
