# What the cluster, the nightly job and a relabel share.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: framelake
# Set newName to where you pushed each image. All pods need the same version.
images:
  - {name: framelake-cpu, newName: framelake-cpu, newTag: 0.1.0}
  - {name: framelake-gpu, newName: framelake-gpu, newTag: 0.1.0}
labels:
  - pairs: {app.kubernetes.io/name: framelake}
    includeTemplates: true
patches:
  - path: job.yaml
    target: {kind: Job}
  - path: pod.yaml
    target: {kind: Deployment|Job}
