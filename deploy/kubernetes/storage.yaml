# The model store, the archive, and the files of a retrain that is under way.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: headsmith
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
---
# Events that wait to be sent. All generators share it, so those that stay send what a pod leaves.
# It is apart from the other volume, which a retrain might fill.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: headsmith-outbox
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 2Gi}
