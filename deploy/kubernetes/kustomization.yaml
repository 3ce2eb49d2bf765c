# The whole system on GPUs. docs/operators.md lists what the cluster must have already.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: headsmith

resources:
  - storage.yaml
  - generator.yaml
  - evaluator.yaml
  - retrain.yaml

configurations: [ray-fields.yaml]

images: # Give each a newName in your own registry.
  - {name: headsmith-generator, newTag: 0.1.0}
  - {name: headsmith-evaluator, newTag: 0.1.0}
  - {name: headsmith-trainer, newTag: 0.1.0}

configMapGenerator:
  - name: headsmith
    literals:
      - HEADSMITH_HOST=0.0.0.0
      - HEADSMITH_KAFKA=kafka:9092
      - HEADSMITH_DATABASE=postgresql://headsmith@postgres/headsmith
      - HEADSMITH_STORE=/data/store
      - HEADSMITH_EVENT_FOLDER=/outbox
      - HEADSMITH_CONNECTION_SECONDS=60
