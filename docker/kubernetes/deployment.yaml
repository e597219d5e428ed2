apiVersion: apps/v1
kind: Deployment
metadata:
  name: restride
  labels:
    app.kubernetes.io/name: restride
spec:
  replicas: 3
  # Gives clients time to find a new pod in DNS before the next old one goes.
  minReadySeconds: 30
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: restride
  template:
    metadata:
      labels:
        app.kubernetes.io/name: restride
    spec:
      automountServiceAccountToken: false
      # Service links would add variables named RESTRIDE_*, where the server reads its flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35 # more than the shutdown delay and grace together
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: restride
      containers:
        - name: restride
          image: restride
          env:
            - name: RESTRIDE_MEMORY_BUDGET
              value: 896MiB
            - name: RESTRIDE_METRICS_LISTEN
              value: 0.0.0.0:9090
            - name: RESTRIDE_LOG_FORMAT
              value: json
            - name: RESTRIDE_SHUTDOWN_DELAY # news of a pod's end takes a moment to spread
              value: 5s
            - name: RESTRIDE_SHUTDOWN_GRACE
              value: 25s
          ports:
            - name: grpc
              containerPort: 50051
            - name: metrics
              containerPort: 9090
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
            limits:
              cpu: "2" # the server takes its thread count from this
              memory: 2Gi # twice the budget, plus 256 MiB
          readinessProbe:
            grpc:
              port: 50051
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc:
              port: 50051
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
