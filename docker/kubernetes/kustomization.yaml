apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - disruption-budget.yaml
  - service.yaml
images:
  - name: restride
    newName: restride # where you pushed the image
    newTag: 0.2.0
# Uncomment those that you want. docs/deploying.md says what each needs.
components:
  # - data
  # - tls
  # - network-policy
  # - bucket
  # - autoscaler
  # - monitoring
