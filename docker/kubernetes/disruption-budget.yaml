apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: restride
  labels:
    app.kubernetes.io/name: restride
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: restride
