apiVersion: apps/v1
kind: Deployment
metadata:
  name: headsmith-evaluator
spec:
  replicas: 2
  selector:
    matchLabels: {app: headsmith-evaluator}
  strategy: # No old evaluator may write while a new one migrates. Events wait in Kafka.
    type: Recreate
  template:
    metadata:
      labels: {app: headsmith-evaluator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8081"}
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
            matchLabels: {app: headsmith-evaluator}
      containers:
        - name: evaluator
          image: headsmith-evaluator
          command: [headsmith, serve, evaluator, --generator=headsmith-generator:50051]
          envFrom:
            - configMapRef: {name: headsmith}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: HEADSMITH_ALLOWED_HOST # Add the name of any Ingress.
              value: >-
                headsmith-evaluator
                headsmith-evaluator.$(POD_NAMESPACE)
                headsmith-evaluator.$(POD_NAMESPACE).svc
                headsmith-evaluator.$(POD_NAMESPACE).svc.cluster.local
            - name: HEADSMITH_TOKEN
              valueFrom:
                secretKeyRef: {name: headsmith, key: token}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: headsmith, key: database-password}
          ports:
            - {name: grpc, containerPort: 50052}
            - {name: http, containerPort: 8081}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          lifecycle:
            preStop: # Until clients have stopped being given this pod's address.
              exec: {command: [sleep, "10"]}
          startupProbe: # It may be migrating the database.
            tcpSocket: {port: grpc}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe: # Not its health, since a restart does not bring a database back.
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data} # The model store and retrains' files, from which a deletion erases.
            - {name: outbox, mountPath: /outbox} # To erase a deleted article's waiting events.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: headsmith}
        - name: outbox
          persistentVolumeClaim: {claimName: headsmith-outbox}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: headsmith-evaluator
spec:
  selector: {app: headsmith-evaluator}
  ports:
    - {name: grpc, port: 50052, appProtocol: grpc}
    - {name: http, port: 8081}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: headsmith-evaluator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: headsmith-evaluator}
