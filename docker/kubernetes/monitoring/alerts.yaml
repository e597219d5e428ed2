# What follows the line "spec:" is a rule file for any Prometheus.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: restride
  labels:
    app.kubernetes.io/name: restride
spec:
  groups:
    - name: restride
      rules:
        - alert: RestrideDown
          expr: absent(up{job="restride"} == 1)
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No replica answers Prometheus.
        - alert: RestrideReplicaDown
          expr: up{job="restride"} == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} does not answer Prometheus."
        - alert: RestrideDataRootAway
          expr: restride_data_root_readable == 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.instance }} cannot read its data root, and is not ready. Its log says why."
        - alert: RestrideBusy
          expr: |
            sum by (namespace, job) (rate(restride_errors_total{reason="BUSY"}[5m]))
              / sum by (namespace, job) (rate(restride_calls_total[5m])) > 0.05
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of calls are turned away. Add replicas."
        - alert: RestrideShortOfMemory
          expr: restride_waiting_bytes > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Calls keep waiting for memory on {{ $labels.instance }}. Add memory or replicas.
        - alert: RestrideCallsFailing
          expr: rate(restride_errors_total{reason=~"NO_DATA_ROOT|OUT_OF_MEMORY"}[5m]) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: Calls keep failing with {{ $labels.reason }} on {{ $labels.instance }}.
        - alert: RestrideReloadFailing
          expr: restride_reload_failing == 1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The file of --{{ $labels.flag }} is bad, so {{ $labels.instance }} cannot restart.
        - alert: RestrideCertificateExpiring
          expr: restride_certificate_expiry_timestamp_seconds - time() > 0 < 7 * 86400
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The certificate of {{ $labels.instance }} expires in {{ $value | humanizeDuration }}.
        - alert: RestrideCertificateExpired
          expr: restride_certificate_expiry_timestamp_seconds <= time()
          labels:
            severity: critical
          annotations:
            summary: The certificate of {{ $labels.instance }} has expired, so clients cannot connect.
