# Tells kustomize where a RayCronJob names the ConfigMap, whose name it changes with its content.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - kind: RayCronJob
        path: spec/jobTemplate/spec/rayClusterSpec/headGroupSpec/template/spec/containers/envFrom/configMapRef/name
