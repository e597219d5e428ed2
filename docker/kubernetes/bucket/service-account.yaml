apiVersion: v1
kind: ServiceAccount
metadata:
  name: restride
  labels:
    app.kubernetes.io/name: restride
  # On EKS, name a role here, or else tie one to this account with Pod Identity.
  # annotations:
  #   eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT:role/ROLE
