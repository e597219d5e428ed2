# Serves a bucket, in place of the component data. List it after network-policy, which it extends.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-account.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: restride
      spec:
        template:
          spec:
            serviceAccountName: restride
            containers:
              - name: restride
                env:
                  - name: RESTRIDE_DATA_ROOT
                    value: s3://my-bucket/my-prefix
                  - name: AWS_REGION
                    value: us-east-1
                # If this secret exists, its keys come before the service account's role.
                envFrom:
                  - secretRef:
                      name: restride-bucket
                      optional: true
                # Health follows the bucket, and a restart does not bring a bucket back.
                livenessProbe:
                  grpc: null
                  httpGet:
                    path: /metrics
                    port: metrics
  - target:
      kind: NetworkPolicy
    patch: |
      apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata:
        name: restride
      spec:
        egress:
          - to:
              - namespaceSelector:
                  matchLabels:
                    kubernetes.io/metadata.name: kube-system # where DNS runs
            ports:
              - {port: 53, protocol: UDP}
              - {port: 53, protocol: TCP}
          # The store, and STS. A policy cannot name a host: add their addresses if you know them.
          - ports:
              - {port: 443, protocol: TCP}
          - to:
              - ipBlock:
                  cidr: 169.254.170.23/32 # the agent of EKS Pod Identity
            ports:
              - {port: 80, protocol: TCP}
