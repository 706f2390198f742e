# kubectl create secret generic watch --from-literal=cluster=$(openssl rand -hex 32) --from-literal=rest=$(openssl rand -hex 32)
apiVersion: v1
kind: Service
metadata:
  name: watch
spec:
  clusterIP: None
  # No process is ready until all have found each other.
  publishNotReadyAddresses: true
  selector:
    app: watch
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: watch-checkpoints
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: watch
spec:
  serviceName: watch
  replicas: 3
  podManagementPolicy: Parallel
  # A new version refuses an old one, so a rolling update would stall. Delete all the pods instead.
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app: watch
  template:
    metadata:
      labels:
        app: watch
    spec:
      securityContext:
        fsGroup: 65532
      # Time for the last checkpoint.
      terminationGracePeriodSeconds: 120
      containers:
        - name: watch
          image: streamgauge
          imagePullPolicy: IfNotPresent
          args:
            - watch
            - kafka://kafka:9092/events
            - --output=kafka://kafka:9092/alerts
            - --parallelism=6
            - -Dcluster.hosts=watch-0.watch:6123,watch-1.watch:6123,watch-2.watch:6123
            - -Dcluster.process-id=$(ORDINAL)
            - -Dcluster.bind-address=0.0.0.0
            - -Dexecution.checkpointing.interval=10s
            - -Dexecution.checkpointing.dir=/checkpoints/watch
            - -Drest.bind-address=0.0.0.0
            - -Drest.port=8081
            - -Drest.token=$(REST_TOKEN)
          env:
            - name: ORDINAL
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: STREAMGAUGE_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: {name: watch, key: cluster}
            - name: REST_TOKEN
              valueFrom:
                secretKeyRef: {name: watch, key: rest}
          livenessProbe:
            httpGet: {path: /streamgauge/v1/health, port: 8081}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /streamgauge/v1/ready, port: 8081}
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - name: checkpoints
          persistentVolumeClaim:
            claimName: watch-checkpoints
