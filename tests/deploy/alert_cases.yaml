# For `promtool test rules`. Each check lists all that fires, so a false alarm fails it too.
rule_files: [rules.yaml]
tests:
  - name: a healthy server, with a restart, bursts and the mistakes of clients
    interval: 1m
    input_series:
      - {series: 'up{job="restride"}', values: 1x5 0x3 1x30}
      - {series: 'up{job="other"}', values: 0x40}
      - {series: 'restride_calls_total{status="OK"}', values: 0+86x40}
      - {series: 'restride_calls_total{status="UNAVAILABLE"}', values: 0+4x40}
      - {series: 'restride_calls_total{status="NOT_FOUND"}', values: 0+10x40}
      - {series: 'restride_errors_total{reason="BUSY"}', values: 0+4x40}
      - {series: 'restride_errors_total{reason="FILE_NOT_FOUND"}', values: 0+10x40}
      - {series: 'restride_errors_total{reason="NO_DATA_ROOT"}', values: 0x5 1x34}
      - {series: restride_data_root_readable, values: 1x5 0x3 1x30}
      - {series: restride_waiting_bytes, values: 9x10 0x29}
      - {series: restride_reload_failing, values: 0x6 1x3 0x29}
      - {series: restride_certificate_expiry_timestamp_seconds, values: 691200x40} # eight days
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: the replicas go, one and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="restride", instance="a"}', values: 0x15 stale}
      - {series: 'up{job="restride", instance="b"}', values: 1x15 stale}
    promql_expr_test:
      - expr: &firing count by (alertname, severity, instance, reason) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RestrideReplicaDown", severity="warning", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="RestrideDown", severity="critical"}', value: 1}

  - name: the only replica is there but silent
    interval: 1m
    input_series:
      - {series: 'up{job="restride"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="RestrideDown", severity="critical"}', value: 1}

  - name: overload
    interval: 1m
    input_series:
      - &up {series: 'up{job="restride"}', values: 1x30}
      - {series: 'restride_calls_total{instance="a", status="OK"}', values: 0+94x30}
      - {series: 'restride_calls_total{instance="a", status="UNAVAILABLE"}', values: 0+6x30}
      - {series: 'restride_errors_total{instance="a", reason="BUSY"}', values: 0+6x30}
      - {series: 'restride_waiting_bytes{instance="a"}', values: 9x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="RestrideBusy", severity="warning"}', value: 1}
          - {labels: '{alertname="RestrideShortOfMemory", severity="warning", instance="a"}', value: 1}
    alert_rule_test:
      - alertname: RestrideBusy
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 6% of calls are turned away. Add replicas.}

  - name: failures that are the server's own
    interval: 1m
    input_series:
      - *up
      - {series: 'restride_errors_total{reason="NO_DATA_ROOT"}', values: 0+1x30}
      - {series: 'restride_errors_total{reason="OUT_OF_MEMORY"}', values: 0+1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="RestrideCallsFailing", severity="warning", reason="NO_DATA_ROOT"}', value: 1}
          - {labels: '{alertname="RestrideCallsFailing", severity="warning", reason="OUT_OF_MEMORY"}', value: 1}

  - name: a replica has lost its data root, and so gets no calls that could fail
    interval: 1m
    input_series:
      - *up
      - {series: 'restride_data_root_readable{instance="a"}', values: 0x10}
      - {series: 'restride_data_root_readable{instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="RestrideDataRootAway", severity="critical", instance="a"}', value: 1}

  - name: a renewal is bad, and the old certificate runs out
    interval: 1m
    input_series:
      - *up
      - {series: 'restride_reload_failing{flag="tls-cert"}', values: 1x30}
      - {series: restride_certificate_expiry_timestamp_seconds, values: 1200x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples:
          - &reload {labels: '{alertname="RestrideReloadFailing", severity="warning"}', value: 1}
          - {labels: '{alertname="RestrideCertificateExpiring", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - *reload
          - {labels: '{alertname="RestrideCertificateExpired", severity="critical"}', value: 1}

  - name: a certificate has six days left
    interval: 1m
    input_series:
      - *up
      - {series: 'restride_certificate_expiry_timestamp_seconds{instance="a"}', values: 519000x30}
    alert_rule_test:
      - alertname: RestrideCertificateExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The certificate of a expires in 6d 0h 0m 0s.}
