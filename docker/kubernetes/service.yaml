apiVersion: v1
kind: Service
metadata:
  name: restride
  labels:
    app.kubernetes.io/name: restride
spec:
  # Headless, so that the name resolves to every pod. A cluster IP balances connections, not calls,
  # and would pin each client to one replica.
  clusterIP: None
  selector:
    app.kubernetes.io/name: restride
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: kubernetes.io/h2c
    - name: metrics
      port: 9090
      targetPort: metrics
