apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: restride
  labels:
    app.kubernetes.io/name: restride
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: restride
  policyTypes: [Ingress, Egress] # nothing goes out, unless the component bucket allows it
  ingress:
    - from:
        - podSelector:
            matchLabels:
              restride-client: "true"
      ports:
        - port: grpc
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring # where Prometheus runs
      ports:
        - port: metrics
