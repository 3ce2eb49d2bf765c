# Each week, a Ray cluster that lasts for one retrain. A retry resumes from the volume.
# It learns to choose. To train adapters instead, give the group `gpu` one replica, and add this:
#   --learn write --set wait_minutes=20 --set device=cuda --set workers=1 --set threads=4
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: headsmith-retrain
spec:
  schedule: "0 2 * * 0"
  jobTemplate:
    spec:
      entrypoint: mkdir -p /data/archive && headsmith retrain /data/archive
      submissionMode: HTTPMode
      backoffLimit: 2
      activeDeadlineSeconds: 43200
      shutdownAfterJobFinishes: true
      rayClusterSpec:
        rayVersion: 2.61.0
        authOptions: {mode: token}
        headGroupSpec: # It prepares the data and runs the gate, on CPUs.
          rayStartParams: {num-cpus: "0"}
          template:
            spec:
              automountServiceAccountToken: false
              enableServiceLinks: false # Their variables would be read as options.
              securityContext:
                runAsNonRoot: true
                runAsUser: 10001
                fsGroup: 10001
                seccompProfile: {type: RuntimeDefault}
              containers:
                - name: ray
                  image: headsmith-trainer
                  envFrom:
                    - configMapRef: {name: headsmith}
                  env:
                    - name: PGPASSWORD
                      valueFrom:
                        secretKeyRef: {name: headsmith, key: database-password}
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL]}
                  resources:
                    requests: {cpu: "4", memory: 16Gi}
                    limits: {cpu: "4", memory: 16Gi}
                  volumeMounts: [{name: data, mountPath: /data}]
              volumes:
                - name: data
                  persistentVolumeClaim: {claimName: headsmith}
        workerGroupSpecs:
          - groupName: gpu
            replicas: 0
            minReplicas: 0
            maxReplicas: 1
            rayStartParams: {}
            template:
              spec:
                automountServiceAccountToken: false
                enableServiceLinks: false # Their variables would be read as options.
                securityContext:
                  runAsNonRoot: true
                  runAsUser: 10001
                  fsGroup: 10001
                  seccompProfile: {type: RuntimeDefault}
                containers:
                  - name: ray
                    image: headsmith-trainer
                    securityContext:
                      allowPrivilegeEscalation: false
                      capabilities: {drop: [ALL]}
                    resources:
                      requests: {cpu: "4", memory: 24Gi, nvidia.com/gpu: 1}
                      limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: 1}
                    volumeMounts: [{name: data, mountPath: /data}]
                volumes:
                  - name: data
                    persistentVolumeClaim: {claimName: headsmith}
