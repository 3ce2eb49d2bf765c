# The model store, the archive, and the files of a retrain that is under way.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: headsmith
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
