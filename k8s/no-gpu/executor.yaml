- {op: remove, path: /spec/template/spec/tolerations}
- {op: replace, path: /spec/template/spec/containers/0/image, value: framelake-cpu}
- {op: test, path: /spec/template/spec/containers/0/command/2, value: --device=cuda}
- {op: replace, path: /spec/template/spec/containers/0/command/2, value: --device=cpu}
- op: replace
  path: /spec/template/spec/containers/0/resources
  value:
    requests: {cpu: "3", memory: 3Gi, ephemeral-storage: 10Gi}
    limits: {cpu: "4", memory: 6Gi}
