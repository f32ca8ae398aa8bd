# Prometheus alert rules. docs/drift.md says what to do about the first group.
groups:
  - name: streamer-drift
    rules:
      - alert: StreamerQualityFell
        expr: increase(streamer_alarms_total{kind="quality"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Indexing quality fell.
          description: "`streamer drift alarms --since 2h` says since when, and for which headings."
      - alert: StreamerQualityKeepsFalling
        expr: increase(streamer_alarms_total{kind="quality"}[1d]) > 2.5
        labels: {severity: critical}
        annotations:
          summary: Indexing quality fell three times in a day.
          description: "Compare sources with `streamer drift quality --by method --since 1d`."
      - alert: StreamerInputChanged
        expr: increase(streamer_alarms_total{kind="input"}[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: The citations changed. Quality may follow once their headings come.
          description: "`streamer drift alarms --kind input --since 2h --details` names the words."
      - alert: StreamerHeadingsChanged
        expr: increase(streamer_alarms_total{kind="label"}[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: Some headings' use or accuracy changed.
          description: "`streamer drift labels --since 2h` lists them."

  - name: streamer-services
    rules:
      - alert: StreamerDown
        expr: up{job=~"learner|predictor|feed"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.job }} at {{ $labels.instance }} does not answer."
      - alert: StreamerNotReady
        expr: streamer_ready == 0 unless streamer_standby == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.job }} at {{ $labels.instance }} is not ready."
      - alert: StreamerNoActiveLearner
        expr: min(streamer_standby{job="learner"}) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Every learner is on standby, so nothing is learnt and no drift is seen.
      - alert: StreamerFallingBehind
        expr: streamer_lag_messages > 10000 and deriv(streamer_lag_messages[15m]) >= 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job }} is not catching up on {{ $labels.topic }}."
      - alert: StreamerModelStale
        expr: >-
          scalar(max(streamer_model_learnt{job="learner"})) - streamer_model_learnt{job="predictor"} > 0
          and changes(streamer_model_learnt{job="predictor"}[6h]) == 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "The predictor at {{ $labels.instance }} has not taken up the learner's model."
      - alert: StreamerFailures
        expr: increase(streamer_failures_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job }} keeps losing Kafka, the database or NLM."
      - alert: StreamerDeadLetters
        expr: increase(streamer_dead_letters_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages were refused. The dead-letters topic has them, with the causes.
