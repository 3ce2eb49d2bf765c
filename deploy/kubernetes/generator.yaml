apiVersion: apps/v1
kind: Deployment
metadata:
  name: headsmith-generator
spec:
  selector:
    matchLabels: {app: headsmith-generator}
  strategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0} # A new pod takes an old one's GPU.
  template:
    metadata:
      labels: {app: headsmith-generator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # Their variables would be read as options.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # Or each start would open the outbox to the group.
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: headsmith-generator}
      containers:
        - name: generator
          image: headsmith-generator
          command: [headsmith, serve, generator, --publish-text]
          envFrom:
            - configMapRef: {name: headsmith}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: HEADSMITH_ALLOWED_HOST # Add the name of any Ingress.
              value: >-
                headsmith-generator
                headsmith-generator.$(POD_NAMESPACE)
                headsmith-generator.$(POD_NAMESPACE).svc
                headsmith-generator.$(POD_NAMESPACE).svc.cluster.local
            - {name: HEADSMITH_DEVICE, value: cuda} # Fail, and do not fall back to the CPU.
            - name: HEADSMITH_TOKEN
              valueFrom:
                secretKeyRef: {name: headsmith, key: token}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          lifecycle:
            preStop: # Until clients have stopped being given this pod's address.
              exec: {command: [sleep, "10"]}
          startupProbe: # The first start downloads the models.
            grpc: {port: 50051}
            periodSeconds: 5
            failureThreshold: 360
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: 50051}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: # A model passes through memory in float32, beside CUDA's libraries.
            requests: {cpu: "2", memory: 12Gi, nvidia.com/gpu: 1}
            limits: {memory: 12Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: outbox, mountPath: /outbox}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: headsmith}
        - name: outbox
          persistentVolumeClaim: {claimName: headsmith-outbox}
        - {name: tmp, emptyDir: {}}
---
# A cluster IP would pin each gRPC client to one pod. This name has every ready pod's address.
apiVersion: v1
kind: Service
metadata:
  name: headsmith-generator
spec:
  clusterIP: None
  selector: {app: headsmith-generator}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
    - {name: http, port: 8080}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: headsmith-generator
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: headsmith-generator}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric: {name: headsmith_waiting_requests}
        target: {type: AverageValue, averageValue: "2"}
  behavior:
    scaleDown: # An empty queue does not mean an idle server, so it shrinks a pod at a time.
      stabilizationWindowSeconds: 900
      policies: [{type: Pods, value: 1, periodSeconds: 600}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: headsmith-generator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: headsmith-generator}
