# Alert rules for Prometheus. They are the ready-made ones of docs/alerts.md, and one more.
groups:
  - name: streamgauge
    rules:
      - alert: StreamgaugeFinding
        expr: max by (job_name, kind, subject) (flink_jobmanager_job_diagnosis_kind_subject_finding) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Diagnosis finds {{ $labels.kind }} at {{ $labels.subject }} of {{ $labels.job_name }}."}
      - alert: StreamgaugeLatency
        expr: max by (job_name, operator_name) (flink_taskmanager_job_task_operator_recordLatencyWithoutHeldMs{quantile="0.99"}) > 5000
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Records take over 5 s to reach {{ $labels.operator_name }} of {{ $labels.job_name }}."}
      - alert: StreamgaugeErrorRate
        expr: sum by (job_name, operator_name) (rate(flink_taskmanager_job_task_operator_numRecordsSkipped[5m])) / sum by (job_name, operator_name) (rate(flink_taskmanager_job_task_operator_numRecordsIn[5m])) > 0.05
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.operator_name }} of {{ $labels.job_name }} skips over 5% of its records."}
      # Put the least rate that you expect in place of 1.
      - alert: StreamgaugeThroughput
        expr: sum by (job_name) (rate(flink_taskmanager_job_task_operator_numRecordsIn{operator_name=~"Source.*"}[5m])) < 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job_name }} reads less than it is expected to."}
      - alert: StreamgaugeBackpressure
        expr: max by (job_name, operator_name) (flink_taskmanager_job_task_operator_backPressuredTimeMsPerSecond{operator_name=~"Source.*"}) > 500
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.operator_name }} of {{ $labels.job_name }} is held up over half of the time."}
      - alert: StreamgaugeBacklog
        expr: max by (job_name, operator_name) (flink_taskmanager_job_task_operator_backlogAgeMs) > 60000
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Input has waited over a minute for {{ $labels.operator_name }} of {{ $labels.job_name }}."}
      - alert: StreamgaugeWatermarkLag
        expr: max by (job_name, operator_name) (flink_taskmanager_job_task_operator_watermarkLag) > 300000
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The watermark of {{ $labels.operator_name }} of {{ $labels.job_name }} is over 5 minutes old."}
      - alert: StreamgaugeFailedCheckpoints
        expr: max by (job_name) (delta(flink_jobmanager_job_numberOfFailedCheckpoints[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A checkpoint of {{ $labels.job_name }} has failed."}
      - alert: StreamgaugeRestarts
        expr: max by (job_name) (delta(flink_jobmanager_job_numRestarts[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job_name }} has restarted."}
      # Put the name of your scrape job in place of streamgauge.
      - alert: StreamgaugeDown
        expr: up{job="streamgauge"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}
